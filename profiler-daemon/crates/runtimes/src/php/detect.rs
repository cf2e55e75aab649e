//! Finds the Zend Engine in an executable or a library, from the file alone.

use profiler_common::interpreter::{Attachment, ThreadLocals, runtime};
use profiler_common::php::Layout;

use crate::plugin::{ElfFile, EvaluationLoop, InterpreterBuild, Jit};

/// The prefix of the name of the library that embeds it, as in Apache.
pub const LIBRARY: &str = "libphp";

/// The interpreter in a file, if it has one.
pub fn find(file: &ElfFile<'_>) -> Option<InterpreterBuild> {
    file.address("zend_vm_kind")?;
    let callers = file.code_of(&["zend_execute", "zend_call_function", "zend_generator_resume"]);
    let within = file.function("execute_ex").and_then(|function| file.return_address_in(&function));
    let evaluation_loop = EvaluationLoop {
        entry: file.code_of(&["execute_ex"]),
        jit: within.map_or(Jit::None, |within| Jit::InLoop { callers, within }),
        ..EvaluationLoop::default()
    };
    Some(InterpreterBuild {
        runtime: runtime::PHP,
        attachment: attachment(file),
        evaluation_loop: Some(evaluation_loop),
        file_names: &[LIBRARY, "php"],
        has_function: |name, _| {
            let starts = ["zend_", "ZEND_", "php_", "zif_", "zim_", "execute_ex"];
            starts.iter().any(|start| name.trim_start_matches('_').starts_with(start))
        },
    })
}

fn attachment(file: &ElfFile<'_>) -> Option<Attachment> {
    let (address, thread_locals) = match file.address("executor_globals_offset") {
        Some(address) => (address, file.thread_locals(address)?),
        None => (file.address("executor_globals")?, ThreadLocals::default()),
    };
    let layout = layout(file.find_string(".rodata", module_api)?)?;
    Some(Attachment::new(runtime::PHP, address.0, Layout { thread_locals, ..layout }))
}

/// The number in `ZEND_MODULE_BUILD_ID`, such as `API20220829,NTS`. Each minor version has its own.
fn module_api(text: &[u8]) -> Option<u32> {
    let (number, rest) = text.strip_prefix(b"API")?.split_at_checked(8)?;
    str::from_utf8(number).ok().filter(|_| rest.starts_with(b","))?.parse().ok()
}

fn layout(module_api: u32) -> Option<Layout> {
    let with = |[function_length, function_code, function_file]: [u8; 3]| Layout {
        globals_frame: 488,
        function_length,
        function_code,
        function_file,
        generator_frame: 56,
        generator_parent: 152,
        ..Layout::default()
    };
    Some(match module_api {
        2019_0902 => Layout { generator_frame: 64, generator_parent: 160, ..with([60, 64, 136]) },
        2020_0930 | 2021_0902 => with([68, 72, 144]),
        2022_0829 => with([80, 88, 152]),
        2023_0831 => with([76, 80, 144]),
        2024_0924 => with([96, 104, 168]),
        2025_0925 => Layout { globals_frame: 512, ..with([96, 104, 168]) },
        _ => return None,
    })
}
