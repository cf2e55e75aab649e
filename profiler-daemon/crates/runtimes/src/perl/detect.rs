//! Finds Perl in an executable or a library, from the file alone.

use profiler_common::interpreter::{Attachment, runtime};
use profiler_common::perl::{Layout, build};

use crate::elf_file::distance;
use crate::plugin::{ElfFile, EvaluationLoop, InterpreterBuild};

/// The prefix of the shared library's name.
pub const LIBRARY: &str = "libperl";

/// The interpreter in a file, if it has one.
pub fn find(file: &ElfFile<'_>) -> Option<InterpreterBuild> {
    file.address("Perl_runops_standard")?;
    let evaluation_loop = EvaluationLoop {
        entry: file.code_of(&["Perl_runops_standard", "Perl_runops_debug"]),
        // `docatch` is static. It calls the loop for an `eval` in a sub that C has called.
        catching_callers: Some(file.code_of(&["perl_run", "Perl_call_sv", "Perl_eval_sv", "Perl_amagic_call"])),
        ..EvaluationLoop::default()
    };
    Some(InterpreterBuild {
        runtime: runtime::PERL,
        attachment: attachment(file),
        evaluation_loop: Some(evaluation_loop),
        file_names: &[LIBRARY, "perl"],
        has_function: |name, _| ["Perl", "perl_", "S_"].iter().any(|start| name.starts_with(start)),
    })
}

fn attachment(file: &ElfFile<'_>) -> Option<Attachment> {
    let [minor] = file.read(file.address("PL_version")?)?;
    // An odd version is one in development.
    if !(32..=44).contains(&minor) || minor % 2 != 0 {
        return None;
    }
    let (statement, stack) = if minor == 32 { (224, 240) } else { (208, 224) };
    let layout = Layout { statement, stack, has_aux_after_buckets: (minor < 36).into(), ..Layout::default() };
    let (address, layout) = if let Some(statement) = file.address("PL_curcop") {
        let stack = distance(statement, file.address("PL_curstackinfo")?)?;
        (statement, Layout { statement: 0, stack, build: build::GLOBALS, ..layout })
    } else if let Some(key) = file.address("PL_thr_key") {
        let build = if file.is_for_glibc() { build::GLIBC_THREADS } else { build::MUSL_THREADS };
        (key, Layout { build, first_interpreter: distance(key, file.address("PL_curinterp")?)?, ..layout })
    } else {
        (file.address("PL_curinterp")?, Layout { build: build::MULTIPLICITY, ..layout })
    };
    Some(Attachment::new(runtime::PERL, address.0, layout))
}
