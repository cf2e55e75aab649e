//! JITs, servers that fork, and the places in which an interpreter can be.

use super::{Language, PERL, PHP, RUBY, chains};
use crate::support::{PROGRAMS, Sandbox, tool};

const UNDETECTED: &str = "[truncated: interpreter-undetected]";
const OPCACHE: &str = "-d opcache.enable_cli=1 -d opcache.file_update_protection=0 -d opcache.optimization_level=0";

fn check_php_jit(php: &str) {
    for mode in ["tracing", "function"] {
        let jit = format!("{php} {OPCACHE} -d opcache.jit_buffer_size=64M -d opcache.jit={mode}");
        chains::generated_chains_match_the_languages_own_backtrace(&PHP, &jit);
        let script = format!("{jit} {} spin", PHP.program("tour"));
        let stacks = Sandbox::new().record(&[], &["sh", "-c", &script]).stacks;
        let spinning = stacks.expect_with("spin");
        spinning.assert_share(0.99, |stack| {
            stack.runs_through(&["_start", "outer", "zend_call_function", "inner", "spin", "[jit]"])
        });
        spinning.assert_share(1.0, |stack| !stack.has(&["getrusage", "[jit]"]));
    }
}

#[test]
fn php_has_its_frames_under_its_jit() {
    check_php_jit(PHP.debian);
}

#[test]
#[ignore = "needs conda-forge's PHP"]
fn so_has_the_newest() {
    check_php_jit(&tool("php85", "bin/php"));
}

fn check_yjit(ruby: &str) {
    chains::generated_chains_match_the_languages_own_backtrace(&RUBY, &format!("{ruby} --yjit"));
    let command = [ruby, "--yjit", "--yjit-call-threshold=1", &RUBY.program("tour"), "spin"];
    Sandbox::new().record(&[], &command).stacks.with("Object#spin").assert_chain(&[
        "Object#inner",
        "Object#spin",
        "[jit]",
    ]);
}

#[test]
#[ignore = "needs conda-forge's Ruby"]
fn ruby_has_its_frames_under_yjit() {
    ["ruby33", "ruby34", "ruby40"].iter().for_each(|environment| check_yjit(&tool(environment, "bin/ruby")));
}

/// Serves requests from `client`, a loop of shell, by a pool of two workers that are replaced now and then.
pub fn under_fpm(flags: &str, client: &str) -> String {
    format!(
        "printf '[global]\\nerror_log=/dev/stderr\\n[www]\\nlisten=%s\\npm=static\\npm.max_children=2\\npm.max_requests=200\\n' \
            \"$PWD/socket\" >fpm.conf
         php-fpm8.2 -F -R -y fpm.conf {flags} 2>fpm.log & pool=$!
         until [ -S socket ]; do sleep 0.01; done
         request() {{ env -i REQUEST_METHOD=GET SCRIPT_FILENAME=$1 QUERY_STRING=$2 cgi-fcgi -bind -connect socket; }}
         {client}
         kill $pool"
    )
}

#[test]
#[ignore = "is long"]
fn fpm_lends_no_name_of_one_request_to_the_next() {
    let client = format!("for number in $(seq 500); do request {} $number; done", PHP.program("chains"));
    for flags in ["-d opcache.enable=0", OPCACHE] {
        let sandbox = Sandbox::new();
        let flags = format!("{flags} -d sys_temp_dir={}", sandbox.path(""));
        chains::check(&sandbox, &PHP, &under_fpm(&flags, &client));
    }
}

/// `flags` say how to compile the program `embed.c`, which runs its arguments as the interpreter's own would.
fn check_embedded(language: &Language, flags: &str) {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("gcc -O2 -o host {PROGRAMS}/{}/embed.c {flags}", language.name));
    let stacks =
        sandbox.record(&["--interpreter", "hide"], &[&sandbox.path("host"), &language.program("tour"), "spin"]).stacks;
    let [inner, spin] = ["inner", "spin"].map(|name| language.function(name));
    stacks.filter(|stack| !stack.has(&[UNDETECTED])).expect_with(&spin).assert_share(1.0, |stack| {
        stack.runs_through(&["main", "host_run", language.to_inner[0]]) && stack.has(&[&inner, &spin])
    });
}

#[test]
fn a_program_that_embeds_an_interpreter_keeps_its_own_frames() {
    check_embedded(&RUBY, "$(pkg-config --cflags --libs ruby)");
    check_embedded(&PHP, "$(php-config --includes) -lphp");
    check_embedded(&PERL, "$(perl -MExtUtils::Embed -e ccopts -e ldopts)");
    check_embedded(&PERL, "$(perl -MExtUtils::Embed -e ccopts) -Wl,-E -l:libperl.a -lm -lcrypt");
}

#[test]
fn a_static_program_needs_only_its_symbol_table() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "gcc -O2 -static -o host {PROGRAMS}/perl/embed.c $(perl -MExtUtils::Embed -e ccopts) -lperl -lm -lcrypt 2>warnings"
    ));
    let stacks =
        sandbox.record(&[], &[&sandbox.path("host"), "-e", "sub busy { 1 while (times)[0] < 1 } busy()"]).stacks;
    stacks.filter(|stack| !stack.has(&[UNDETECTED])).assert_chain(&["perl_run", "(main)", "main::busy"]);
}

#[test]
fn a_copy_in_a_container_does_not_need_its_name() {
    for language in [&RUBY, &PHP, &PERL] {
        let (sandbox, spin) = (Sandbox::new(), language.function("spin"));
        let daemon = sandbox.daemon(&[]);
        let inside = r#"mount -t tmpfs none /mnt; install "$0" /mnt/app; while /mnt/app "$1" spin; do :; done"#;
        let mut container = sandbox.command("unshare");
        container.args(["--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", inside]);
        let _running = sandbox.spawn(container.args([language.debian, &language.program("tour")]));
        daemon.wait_for_stacks("comm=app", &spin);
        let stacks = daemon.next_stacks("comm=app", &spin);
        stacks.assert_share(0.99, |stack| !stack.is_truncated());
        stacks.with(&spin).assert_share(1.0, |stack| stack.runs_through(&[&["_start"], language.to_inner].concat()));
    }
}

#[test]
fn an_unknown_version_gives_the_native_stack_and_a_reason() {
    let sandbox = Sandbox::new();
    for (language, function) in [("RUBY", "leaf"), ("PHP", "execute_ex"), ("PERL", "Perl_runops_standard")] {
        let program = sandbox.compile("future.c", &["-rdynamic", &format!("-D{language}")]);
        let stacks = sandbox.record(&[], &[&program]).stacks.expect_with(function);
        stacks.assert_share(1.0, |stack| stack.has(&["[truncated: interpreter-version]", "_start"]));
    }
}

#[test]
fn a_walker_is_loaded_only_once_its_runtime_has_been_seen() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon(&[]);
    let programs =
        || sandbox.shell(&format!("grep -l ^prog_type /proc/{}/fdinfo/*", daemon.process.pid())).lines().count();
    let before = programs();
    let _running = sandbox.spawn(sandbox.command(PERL.debian).args(["-e", "sub busy { 1 while 1 } busy()"]));
    daemon.wait_for_stacks("", "main::busy");
    // One is for samples, and one for crashes.
    assert_eq!(programs(), before + 2);
}
