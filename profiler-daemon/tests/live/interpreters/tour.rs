//! The program `tour`, whose chain is known, in each kind of profile and report.

use super::{Language, chains};
use crate::support::{Cgroups, Folded, PROFILERD, Sandbox, Stack, wait_until};

fn record(language: &Language, interpreter: &str, flags: &[&str], what: &str) -> Folded {
    let tour = language.program("tour");
    Sandbox::new().record_second_run(flags, &tour, &[interpreter, &tour, what])
}

/// Whether it is whole, and has the frames down to `inner` and then `last`. Natives that are not the interpreter's may lie between.
fn runs_to(language: &Language, stack: &Stack, last: &str) -> bool {
    stack.runs_through(&[&["_start"], language.to_inner, &[last]].concat())
}

pub fn frames_stand_among_the_native_ones_with_their_lines(language: &Language, interpreter: &str) {
    let [outer, inner, spin] = ["outer", "inner", "spin"].map(|name| language.function(name));
    record(language, interpreter, &[], "spin").expect_with(&spin).assert_share(1.0, |stack| {
        let at = |name: &str| stack.frames.iter().position(|frame| frame == name).unwrap();
        let is_native = |frame: &&String| !language.to_inner.contains(&frame.as_str());
        runs_to(language, stack, &spin)
            && stack.frames[at(&outer)..at(&inner)].iter().filter(is_native).any(|it| it.contains(language.between))
            && !stack.frames[..at(&spin)].iter().any(|frame| frame == language.evaluation_loop)
    });
    let hidden = record(language, interpreter, &["--interpreter", "hide"], "spin");
    hidden.expect_with(&spin).assert_share(1.0, |stack| stack.has(&[&inner, &spin]) && !stack.has(&[language.between]));

    let (path, sandbox) = (language.program("tour"), Sandbox::new());
    let (_, stacks) = chains::record(&sandbox, language, &format!("{interpreter} {path} spin"));
    let hottest = stacks.iter().max_by_key(|stack| stack.samples).unwrap();
    let source = std::fs::read_to_string(&path).unwrap();
    for name in ["outer", "spin"] {
        let line = source.lines().position(|line| line.ends_with(&format!("line: {name}"))).unwrap() as u32 + 1;
        let frame = hottest.frames.iter().find(|frame| *frame.function == language.function(name)).unwrap();
        assert_eq!((frame.file.as_deref(), frame.line), (Some(&*path), line), "{:?}", hottest.frames);
    }
}

pub fn a_deep_stack_is_whole_or_says_that_it_is_cut(language: &Language, interpreter: &str) {
    let [recurse, spin] = ["recurse", "spin"].map(|name| language.function(name));
    let depth = |stack: &Stack| stack.frames.iter().filter(|frame| **frame == recurse).count();
    let record = |depth| record(language, interpreter, &["--frequency", "199"], depth);
    let whole = record("1500").expect_with(&spin);
    whole.assert_share(1.0, |stack| runs_to(language, stack, &spin) && depth(stack) == 1500);
    // While the ring is filling, a walk ends with its first part.
    let is_cut = |stack: &Stack| stack.frames[0] == "[truncated: interpreter-depth]" && depth(stack) > 500;
    // So are the stacks on the way down and up again, once they are deep enough.
    let cut = record("6000").expect_matching(|stack| stack.has(&[&spin]) || is_cut(stack)).with(&spin);
    cut.assert_share(1.0, is_cut);
    assert!(cut.0.iter().any(|stack| depth(stack) > 4000));
}

/// A process that dies within milliseconds has frames only if its executable has run before, so the tour first spins.
fn assert_report(language: &Language, interpreter: &str, preparation: &str, death: &str, cause: &str) {
    let script = format!(r#""$@" spin; {preparation}; exec "$@" {death}"#);
    let recording = Sandbox::new().record(&[], &["sh", "-c", &script, "sh", interpreter, &language.program("tour")]);
    let [inner, outer] = ["inner", "outer"].map(|name| format!("{} at ", language.function(name)));
    recording.assert_report(cause, &[&inner, &outer, "_start"]);
}

pub fn a_crash_has_the_frames(language: &Language, interpreter: &str) {
    assert_report(language, interpreter, "true", "crash", "SIGSEGV");
}

pub fn a_victim_of_the_oom_killer_has_the_frames(language: &Language, interpreter: &str) {
    let cgroups = Cgroups::with_memory_limit(256 << 20);
    let join = format!("echo 0 >{}/cgroup.procs", cgroups.make("app"));
    assert_report(language, interpreter, &join, "hog", "was OOM-killed");
}

pub fn an_old_wait_shows_in_a_dump_and_in_wall_time(language: &Language, interpreter: &str) {
    let (sandbox, inner) = (Sandbox::new(), language.function("inner"));
    let waiting = sandbox.spawn(sandbox.command(interpreter).args([&language.program("tour"), "wait"]));
    wait_until("the wait", || waiting.stdout().contains("ready"));
    let dump = sandbox.shell(&format!("{PROFILERD} threads -p {} --no-daemon", waiting.pid()));
    assert!(dump.contains(&format!("{inner} at ")) && dump.contains(&language.program("tour")), "{dump}");
    let wall = sandbox.daemon(&["--types=wall"]).next_stacks("type=wall", &inner);
    wall.expect_with(&inner).assert_share(1.0, |stack| runs_to(language, stack, "[sleeping]"));
}

pub fn forks_and_brief_runs_have_frames_from_their_first_sample(language: &Language, interpreter: &str) {
    let (sandbox, spin) = (Sandbox::new(), language.function("spin"));
    let daemon = sandbox.daemon(&[]);
    let run = |what: &str| {
        drop(sandbox.run(sandbox.command(interpreter).args([&language.program("tour"), what])).assert_success())
    };
    let inner = language.function("inner");
    run("fork");
    daemon.wait_for_stacks("", &spin).with(&spin).assert_share(1.0, |stack| stack.runs_through(&["_start", &inner]));
    let undetected =
        || daemon.metrics().sum(&format!(r#"profilerd_{}_failures_total{{reason="undetected"}}"#, language.name));
    let (before, in_fork) = (undetected(), daemon.stacks("").with(&spin).samples());
    wait_until("samples of brief runs", || {
        run("brief");
        daemon.stacks("").with(&spin).samples() >= in_fork + 20
    });
    assert_eq!(undetected(), before);
}
