//! Finds Perl in an executable or a library, from the file alone.

use profiler_common::interpreter::{Attachment, runtime};
use profiler_common::perl::{Layout, build};

use crate::elf_file::distance;
use crate::plugin::{ElfFile, EvaluationLoop, InterpreterBuild};

/// The prefix of the shared library's name.
pub const LIBRARY: &str = "libperl";

/// The interpreter in a file, if it has one.
pub fn find(file: &ElfFile<'_>) -> Option<InterpreterBuild> {
    file.symbol("Perl_runops_standard")?;
    let code =
        |names: &[&str]| names.iter().filter_map(|name| file.function(name)).flat_map(|it| file.parts(it)).collect();
    let evaluation_loop = EvaluationLoop {
        entry: code(&["Perl_runops_standard", "Perl_runops_debug"]),
        dispatch: Vec::new(),
        // `docatch` is static. It calls the loop for an `eval` in a sub that C has called.
        catching_callers: Some(code(&["perl_run", "Perl_call_sv", "Perl_eval_sv", "Perl_amagic_call"])),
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
        (key, Layout { build: if file.is_for_glibc() { build::GLIBC_THREADS } else { build::MUSL_THREADS }, ..layout })
    } else {
        (file.address("PL_curinterp")?, Layout { build: build::MULTIPLICITY, ..layout })
    };
    Some(Attachment::new(runtime::PERL, address.0, layout))
}
