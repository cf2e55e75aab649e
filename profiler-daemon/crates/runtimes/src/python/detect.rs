//! Finds CPython in an executable or a library, from the file alone.

use profiler_common::interpreter::{Attachment, runtime};

use super::layout::{self, DEBUG_OFFSETS_SIZE};
use crate::plugin::{ElfFile, EvaluationLoop, InterpreterBuild};

/// The prefix of the shared library's name.
pub const LIBRARY: &str = "libpython";
/// The prefix of the tag in the names of `.pyc` files, which every build has in `.rodata`.
const CACHE_TAG: &[u8] = b"cpython-3";

/// The interpreter in a file, if it has one.
pub fn find(file: &ElfFile<'_>) -> Option<InterpreterBuild> {
    // Stripping leaves the section, so from 3.10 a static program without any symbol still has that.
    let section = file.headers.section(".PyRuntime");
    let address = section.map(|section| section.address).or_else(|| file.address("_PyRuntime"))?;
    let layout = match file.read::<DEBUG_OFFSETS_SIZE>(address).filter(layout::has_cookie) {
        Some(offsets) => layout::from_debug_offsets(&offsets),
        None => (file.address("Py_Version"))
            .and_then(|version| file.read(version))
            .and_then(|[_, _, minor, major]| (major == 3).then_some(minor))
            .or_else(|| file.find_string(".rodata", minor_in_tag))
            .and_then(layout::of_version),
    };
    // A file with a symbol for the interpreter's state would have one for its loop too, if it had a loop.
    let evaluation_loop = file
        .address("_PyRuntime")
        .map(|_| EvaluationLoop { entry: file.code_of(&["_PyEval_EvalFrameDefault"]), ..EvaluationLoop::default() });
    Some(InterpreterBuild {
        runtime: runtime::PYTHON,
        attachment: layout.map(|layout| Attachment::new(runtime::PYTHON, address.0, layout)),
        evaluation_loop,
        file_names: &[LIBRARY, "python", "platform-python"],
        has_function,
    })
}

/// The linker may have merged the tag into the end of a longer string.
fn minor_in_tag(text: &[u8]) -> Option<u8> {
    [2, 1].into_iter().find_map(|digits| {
        let (before, minor) = text.split_at(text.len().checked_sub(digits)?);
        str::from_utf8(minor).ok().filter(|_| before.ends_with(CACHE_TAG))?.parse().ok()
    })
}

/// In a tail-call build each instruction has a function, which the evaluation loop calls.
fn has_function(name: &str, source: Option<&str>) -> bool {
    let folder = source.and_then(|path| path.rsplit('/').nth(1));
    name.trim_start_matches('_').starts_with("Py")
        || name.starts_with("_TAIL_CALL_")
        || matches!(folder, Some("Objects" | "Python" | "Modules" | "Parser" | "clinic"))
}
