//! What every interpreter must show, checked by the same programs in each language. Debian's versions are in the default
//! run, and conda-forge's in the full one.

mod builds;
mod chains;
mod programs;
mod tour;

use crate::support::PROGRAMS;

/// What differs between the languages' programs.
pub struct Language {
    /// Its name in frames' kinds, and the folder of its programs.
    name: &'static str,
    extension: &'static str,
    /// Debian's interpreter.
    debian: &'static str,
    /// What the names of the tour's functions start with.
    prefix: &'static str,
    /// The tour's frames down to `inner`, without the interpreter's own.
    to_inner: &'static [&'static str],
    /// A function of the interpreter that lies between `outer` and `inner`, or a part of its name.
    between: &'static str,
    /// The evaluation loop, which the frames replace.
    evaluation_loop: &'static str,
}

const PYTHON: Language = Language {
    name: "python",
    extension: "py",
    debian: "/usr/bin/python3",
    prefix: "",
    to_inner: &["<module>", "outer", "inner"],
    between: "",
    evaluation_loop: "_PyEval_EvalFrameDefault",
};

const RUBY: Language = Language {
    name: "ruby",
    extension: "rb",
    debian: "/usr/bin/ruby",
    prefix: "Object#",
    to_inner: &["<main>", "Object#outer", "Enumerable#sort_by", "Array#each", "block in Object#outer", "Object#inner"],
    between: "rb_block_call",
    evaluation_loop: "rb_vm_exec",
};

const PHP: Language = Language {
    name: "php",
    extension: "php",
    debian: "/usr/bin/php",
    prefix: "",
    to_inner: &["{main}", "outer", "array_map", "inner"],
    between: "zend_call_function",
    evaluation_loop: "execute_ex",
};

const PERL: Language = Language {
    name: "perl",
    extension: "pl",
    debian: "/usr/bin/perl",
    prefix: "main::",
    to_inner: &["(main)", "main::outer", "main::__ANON__", "main::inner"],
    between: "Perl_pp_entersub",
    evaluation_loop: "Perl_runops_standard",
};

impl Language {
    fn program(&self, name: &str) -> String {
        format!("{PROGRAMS}/{}/{name}.{}", self.name, self.extension)
    }

    fn function(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

/// Runs each check on Debian's interpreter as a test of its own, and all of them on each of conda-forge's.
macro_rules! tests {
    ($module:ident, $language:ident, $program:literal: $($environment:ident),*) => {
        tests!($module, $language, $program: $($environment),*;
            chains::generated_chains_match_the_languages_own_backtrace,
            tour::frames_stand_among_the_native_ones_with_their_lines,
            tour::a_deep_stack_is_whole_or_says_that_it_is_cut,
            tour::a_crash_has_the_frames,
            tour::a_victim_of_the_oom_killer_has_the_frames,
            tour::an_old_wait_shows_in_a_dump_and_in_wall_time,
            tour::forks_and_brief_runs_have_frames_from_their_first_sample);
    };
    ($module:ident, $language:ident, $program:literal: $($environment:ident),*; $($file:ident::$check:ident),*) => {
        mod $module {
            $(#[test]
            fn $check() {
                super::$file::$check(&super::$language, super::$language.debian);
            })*

            fn check_all(environment: &str) {
                let interpreter = crate::support::tool(environment, $program);
                $(super::$file::$check(&super::$language, &interpreter);)*
            }

            $(#[test]
            #[ignore = "needs conda-forge's interpreter"]
            fn $environment() {
                check_all(stringify!($environment));
            })*
        }
    };
}

tests!(python, PYTHON, "bin/python": python38, python39, python310, python315);
tests!(ruby, RUBY, "bin/ruby": ruby31, ruby32, ruby33, ruby34, ruby40);
tests!(php, PHP, "bin/php": php74, php80, php81, php85);
tests!(perl, PERL, "bin/perl": perl532, perl544);
