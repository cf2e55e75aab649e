//! Finds CRuby in an executable or a library. It exports little of its virtual machine, so that is reached from its API.

use std::ops::Range;

use profiler_common::interpreter::{Attachment, runtime};
use profiler_common::ruby::{Layout, class_format};
use profiler_model::ElfAddress;

use crate::elf_file::distance;
use crate::plugin::{ElfFile, EvaluationLoop, InterpreterBuild, Jit};

/// The prefix of the shared library's name.
pub const LIBRARY: &str = "libruby";
/// `vm_exec_core` has over twice this many bytes, and nothing else that `vm_exec` calls has half.
const LEAST_DISPATCH: u64 = 8 << 10;
/// `ruby_global_symbols` starts with the number of the IDs that are built in, and its other fields are zero at first.
const BUILT_IN_IDS: Range<u64> = 200..400;
/// The offset of its `ids`.
const SYMBOL_IDS: u64 = 16;

/// The interpreter in a file, if it has one.
pub fn find(file: &ElfFile<'_>) -> Option<InterpreterBuild> {
    let address = file.address("ruby_api_version")?;
    let version = bytemuck::cast::<[u8; 8], [u32; 2]>(file.read(address)?);
    let layout = layout(version).zip(file.thread_locals(address)).map(|(layout, thread_locals)| {
        let symbol_ids = symbol_ids(file).and_then(|ids| distance(address, ids)).unwrap_or(0);
        Layout { thread_locals, symbol_ids, ..layout }
    });
    Some(InterpreterBuild {
        runtime: runtime::RUBY,
        attachment: layout.map(|layout| Attachment::new(runtime::RUBY, address.0, layout)),
        evaluation_loop: evaluation_loop(file),
        file_names: &[LIBRARY, "ruby"],
        has_function: |name, _| ["rb_", "ruby_", "vm_", "invoke_"].iter().any(|start| name.starts_with(start)),
    })
}

fn layout(version: [u32; 2]) -> Option<Layout> {
    let first = Layout { singleton_flag: 0x1000, frame_size: 64, ..Layout::default() };
    let shapes = Layout { thread_context: 48, body_lines: 112, class_format: class_format::SHAPE, ..first };
    let fields = Layout { frame_size: 56, class_format: class_format::FIELDS, ..shapes };
    Some(match version {
        [3, 1] => Layout {
            thread_context: 40,
            body_lines: 120,
            has_packed_strings: 1,
            class_format: class_format::TABLE,
            ..first
        },
        [3, 2] => shapes,
        [3, 3] => Layout { class_path: 152, class_attached: 128, ..fields },
        [3, 4] => Layout { class_path: 152, class_attached: 128, singleton_flag: 0x2000, ..fields },
        [4, 0] => Layout { class_path: 152, class_attached: 136, singleton_flag: 0x2000, ..fields },
        _ => return None,
    })
}

/// `vm_exec`, which `rb_iseq_eval_main` ends by calling, and which is told from its other callees by `vm_exec_core`.
fn evaluation_loop(file: &ElfFile<'_>) -> Option<EvaluationLoop> {
    let exported = file.function("rb_vm_exec").map(|function| vec![function]);
    let candidates = exported.or_else(|| Some(file.callees(&file.function("rb_iseq_eval_main")?)))?;
    let pairs = candidates.iter().flat_map(|entry| file.callees(entry).into_iter().map(move |callee| (entry, callee)));
    let size = |code: &Range<u64>| code.end - code.start;
    let (entry, dispatch) =
        pairs.max_by_key(|(_, callee)| size(callee)).filter(|(_, it)| size(it) >= LEAST_DISPATCH)?;
    Some(EvaluationLoop {
        entry: file.parts(entry.clone()),
        dispatch: file.parts(dispatch),
        jit: Jit::Called,
        ..EvaluationLoop::default()
    })
}

/// `ruby_global_symbols.ids`. `rb_id2str` uses that structure, itself or within two calls.
fn symbol_ids(file: &ElfFile<'_>) -> Option<ElfAddress> {
    let is_table = |address: &ElfAddress| {
        let words = file.read(*address).map(bytemuck::cast::<[u8; 24], [u64; 3]>);
        words.is_some_and(|[count, rest @ ..]| BUILT_IN_IDS.contains(&count) && rest == [0; 2])
    };
    let mut functions = vec![file.function("rb_id2str")?];
    for _ in 0..3 {
        if let Some(table) = functions.iter().flat_map(|function| file.variables(function)).find(is_table) {
            return Some(ElfAddress(table.0.wrapping_add(SYMBOL_IDS)));
        }
        functions = functions.iter().take(8).flat_map(|function| file.callees(function)).collect();
    }
    None
}
