//! What makes two crashes the same crash.

use std::collections::BTreeMap;

use profiler_model::{CrashFrame, CrashReport, FrameKind, Line, Location};
use sha2::{Digest, Sha256};

/// Enough to tell two bugs apart, and few enough that one bug's many callers stay one group.
const TOP_FRAMES: usize = 5;
/// Of a stack with Python or JIT frames, at least this many of those count.
const MANAGED_FRAMES: usize = 3;
/// A cycle with this many turns is a stack overflow, which ends at any point of the cycle.
const OVERFLOW_TURNS: u32 = 200;

/// Every abort, failed assertion, uncaught exception and panic ends in these, whatever its cause.
const RUNTIME_LIBRARIES: [&str; 8] =
    ["libc.so", "libc-", "ld-musl", "libpthread", "libstdc++", "libc++", "libgcc_s", "libasan"];
const RUNTIME_FUNCTIONS: [&str; 20] = [
    "__pthread_kill",
    "__GI_",
    "__assert",
    "__cxa",
    "__gnu_cxx::",
    "__asan",
    "__sanitizer",
    "__rust",
    "std::terminate",
    "std::panic",
    "std::sys",
    "std::process::abort",
    "std::rt::",
    "core::panic",
    "core::option::",
    "core::result::",
    "panic_abort::",
    "rust_panic",
    "rust_begin_unwind",
    "runtime.",
];

/// The name under which a program's reports share a quota. Paths can differ at each run, so it is the file's name.
pub fn program(report: &CrashReport) -> &str {
    report.process.exe.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(&report.process.comm)
}

/// The outermost source file of a crash's interpreted frames, which stands for the script that was run.
pub fn script(report: &CrashReport) -> Option<&str> {
    outermost_interpreted(report).and_then(Function::file)
}

/// One function of a frame, inlined or not.
#[derive(Clone, Copy)]
struct Function<'a> {
    location: &'a Location,
    line: &'a Line,
}

impl<'a> Function<'a> {
    /// Whether it is the program's own, in a language that a runtime interprets or compiles.
    fn is_managed(self) -> bool {
        self.location.kind.is_managed() && !self.line.function.starts_with('[')
    }

    /// The name of a managed function's file, since every script has a `<module>` and most a `main`. A name such as
    /// `__main__.py` says nothing without its directory.
    fn file(self) -> Option<&'a str> {
        let path = self.line.file.as_deref().filter(|_| self.is_managed())?;
        let parts = if path.rsplit('/').next()?.starts_with("__") { 2 } else { 1 };
        Some(path.rmatch_indices('/').nth(parts - 1).map_or(path, |(slash, _)| &path[slash + 1..]))
    }

    fn key(self) -> (&'a str, Option<&'a str>) {
        (&self.line.function, self.file())
    }
}

/// The functions that a signature is made of, innermost first.
fn top_functions(report: &CrashReport) -> Vec<Function<'_>> {
    let overflow = report.frames.iter().enumerate().find_map(|(position, frame)| match *frame {
        CrashFrame::Repeat { cycle, times } if times >= OVERFLOW_TURNS && report.signal == "SIGSEGV" => {
            report.frames.get(position.saturating_sub(cycle as usize)..position)
        }
        _ => None,
    });
    if let Some(cycle) = overflow {
        let distinct: BTreeMap<_, _> = functions(cycle).map(|function| (function.key(), function)).collect();
        return distinct.into_values().take(TOP_FRAMES).collect();
    }
    let runtime = functions(&report.frames).position(|it| !is_runtime(it.location, &it.line.function)).unwrap_or(0);
    let mut callers = functions(&report.frames).skip(runtime);
    let mut top: Vec<_> = callers.by_ref().take(TOP_FRAMES).collect();
    // The native frames of a foreign call are the same whoever makes it, and can fill the top.
    let lacking = MANAGED_FRAMES.saturating_sub(top.iter().filter(|function| function.is_managed()).count());
    top.extend(callers.filter(|function| function.is_managed()).take(lacking));
    top.extend(outermost_interpreted(report).filter(|outer| top.iter().all(|it| !std::ptr::eq(it.line, outer.line))));
    top
}

/// Those functions, as the frames of a summary.
pub fn top_frames(report: &CrashReport) -> Vec<CrashFrame> {
    let frame = |Function { location, line }| Location {
        kind: location.kind,
        module: None,
        offset: 0,
        lines: vec![line.clone()],
    };
    top_functions(report).into_iter().map(|function| CrashFrame::At(frame(function).into())).collect()
}

/// Sixteen hexadecimal digits that depend on the program, the signal and the top functions.
pub fn signature(report: &CrashReport) -> String {
    let mut digest = Sha256::new();
    let functions = top_functions(report).into_iter().map(Function::key);
    let names = functions.flat_map(|(name, file)| [Some(name), file]).flatten();
    for part in [program(report), &report.signal].into_iter().chain(names) {
        digest.update(part);
        digest.update([0]);
    }
    digest.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// `python -m` starts every module from `<frozen runpy>`.
fn outermost_interpreted(report: &CrashReport) -> Option<Function<'_>> {
    functions(&report.frames).filter(|it| it.file().is_some_and(|file| !file.starts_with("<frozen"))).last()
}

/// Innermost first, without an interpreter's own frames, which are the same for every script.
fn functions(frames: &[CrashFrame]) -> impl Iterator<Item = Function<'_>> {
    let locations = frames.iter().enumerate().filter_map(|(position, frame)| match frame {
        CrashFrame::At(location) if position == 0 || location.kind != FrameKind::Interpreter => Some(&**location),
        _ => None,
    });
    locations.flat_map(|location| location.lines.iter().rev().map(move |line| Function { location, line }))
}

fn is_runtime(location: &Location, function: &str) -> bool {
    let library = location.module.as_ref().map_or("", |module| module.file_name());
    // The address of a jump to nowhere differs from run to run, and its callers do not.
    location.kind == FrameKind::Marker
        || (location.module.is_none() && function.starts_with(['[', '0']))
        || matches!(function, "raise" | "abort" | "pthread_kill" | "gsignal")
        || RUNTIME_LIBRARIES.iter().any(|prefix| library.starts_with(prefix))
        || RUNTIME_FUNCTIONS.iter().any(|prefix| function.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use profiler_model::examples::{crash, process};

    use super::*;

    fn names(report: &CrashReport) -> Vec<&str> {
        top_functions(report).into_iter().map(|function| &*function.line.function).collect()
    }

    /// A crash under ctypes. `callers` are Python functions with their files, innermost first.
    fn in_ctypes(callers: &[(&str, &str)]) -> CrashReport {
        let mut report = crash(&process(1, "python3"), 0, "strlen;unix64;ffi_call_int;ffi_call;callproc;call;vm:eval");
        report.frames.extend(callers.iter().map(|&(function, file)| {
            let mut location = Location::named(FrameKind::Python, function);
            location.lines[0].file = Some(file.into());
            CrashFrame::At(location.into())
        }));
        report
    }

    #[test]
    fn scripts_that_crash_in_one_foreign_call_differ_wherever_each_is_installed() {
        let library = [("string_at", "/lib/ctypes/__init__.py"), ("a", "lib.py"), ("b", "lib.py"), ("c", "lib.py")];
        let report = |path| in_ctypes(&[&library[..], &[("<module>", path), ("_run_code", "<frozen runpy>")]].concat());
        let paths = ["/v1/one.py", "/v2/one.py", "/v1/two.py", "/v1/one/__main__.py", "/v1/two/__main__.py"];
        let signatures = paths.map(|path| signature(&report(path)));
        assert_eq!(signatures[0], signatures[1]);
        assert_eq!(signatures.iter().collect::<std::collections::BTreeSet<_>>().len(), 4);
        let mut report = report(paths[3]);
        assert_eq!(names(&report)[4..], ["callproc", "string_at", "a", "b", "<module>"]);
        report.frames = top_frames(&report);
        assert_eq!(script(&report), Some("one/__main__.py"));
    }

    #[test]
    fn two_failed_assertions_differ_although_their_innermost_frames_agree() {
        let abort = "__pthread_kill_implementation;raise;abort;__assert_fail_base;__assert_fail";
        let [first, second] =
            ["parse;main", "render;main"].map(|own| crash(&process(1, "app"), 0, &format!("{abort};{own}")));
        assert_eq!(names(&first), ["parse", "main"]);
        assert_ne!(signature(&first), signature(&second));
    }

    #[test]
    fn an_overflow_has_one_signature_wherever_in_its_cycle_it_ends() {
        let [first, second] = ["ping;pong;ping;pong", "log;pong;ping;pong;ping"].map(|frames| {
            let mut report = crash(&process(1, "app"), 0, frames);
            report.frames.push(CrashFrame::Repeat { cycle: 2, times: 50_000 });
            signature(&report)
        });
        assert_eq!(first, second);
    }
}
