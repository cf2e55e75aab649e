//! Programs that we did not write.

use profiler_model::Outcome;

use super::builds::under_fpm;
use super::{Language, PERL, PHP, RUBY, chains};
use crate::support::{PROGRAMS, Sandbox};

/// Asserts that 99% of the stacks are complete and have the names of all their frames in the language, and that most of
/// them pass through `own`.
fn check(language: &Language, script: &str, own: &str) {
    let (_, stacks) = chains::record(&Sandbox::new(), language, script);
    let count = |keep: &dyn Fn(&chains::Interpreted) -> bool| -> u64 {
        stacks.iter().filter(|stack| keep(stack)).map(|stack| stack.samples).sum()
    };
    let has = |stack: &chains::Interpreted, part: &str| stack.frames.iter().any(|frame| frame.function.contains(part));
    let unnamed = format!("[{}]", language.name);
    let (all, good) = (count(&|_| true), count(&|stack| stack.outcome == Outcome::Complete && !has(stack, &unnamed)));
    eprintln!("{own}: {good} of {all} stacks are complete and named");
    assert!(all >= 500 && good * 100 >= all * 99 && count(&|stack| has(stack, own)) * 2 > all);
}

#[test]
#[ignore = "is long"]
fn rubocop() {
    let script =
        "/usr/bin/ruby /usr/bin/rubocop --cache false /usr/lib/ruby/3.1.0/optparse.rb >report || test -s report";
    check(&RUBY, script, "RuboCop::");
}

#[test]
#[ignore = "needs Puma"]
fn the_forked_workers_of_puma() {
    let script = format!(
        "/usr/bin/ruby /usr/bin/puma -q -w 2 -t 4:4 --preload -b unix://socket {PROGRAMS}/ruby/config.ru >log & server=$!
         until curl -s --unix-socket socket localhost >/dev/null; do sleep 0.1; done
         curl -s --unix-socket socket --parallel --parallel-max 8 'localhost/[1-3000]' >/dev/null
         kill $server"
    );
    check(&RUBY, &script, "Puma::Request#handle_request");
}

#[test]
#[ignore = "is long"]
fn php_codesniffer_under_fpm() {
    let client = format!("for _ in $(seq 12); do request {} '' >/dev/null; done", PHP.program("sniff"));
    check(&PHP, &under_fpm("", &client), "PHP_CodeSniffer\\");
}

#[test]
#[ignore = "is long"]
fn perlcritic() {
    let script =
        "/usr/bin/perl /usr/bin/perlcritic --brutal /usr/share/perl/5.36/Getopt/Long.pm >report || test -s report";
    check(&PERL, script, "Perl::Critic::");
}
