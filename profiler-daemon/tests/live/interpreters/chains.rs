//! Generated call chains, against each language's own backtrace.
//!
//! Chain `N` prints a line: its number, and each caller of its leaf `spin_N` with a line, from the root. A name that starts
//! with `*` gives only the end of one, and a line of 0 is not compared. The leaf then calls nothing of its own but `tiny_N`.

use std::collections::HashMap;

use profiler_model::{Line, Outcome};

use super::Language;
use crate::support::{PROFILERD, Sandbox};

/// How long a program makes up chains, in seconds.
const SECONDS: &str = "3";

/// A sample's verdict, and its frames in the language from the root.
pub struct Interpreted {
    pub outcome: Outcome,
    pub frames: Vec<Line>,
    pub samples: u64,
}

/// Records a shell command. It returns what that has printed, and the stacks that have frames in the language or lack some.
pub fn record(sandbox: &Sandbox, language: &Language, script: &str) -> (String, Vec<Interpreted>) {
    let mut record = sandbox.command(PROFILERD);
    record.args([
        "record",
        "--frequency",
        "997",
        "--format",
        "pprof",
        "--output",
        "profile",
        "--",
        "sh",
        "-ec",
        script,
    ]);
    let finished = sandbox.run(record.env("TMPDIR", sandbox.path(""))).assert_success();
    let file = std::fs::read(sandbox.path("profile")).unwrap();
    let profile = profiler_export::import::read(&file, "", Default::default()).unwrap().profile;
    let stacks = profile.entries().map(|entry| {
        let stack = profile.stacks.walk(entry.stack).map(|location| &profile.stacks.locations()[location as usize]);
        let own = stack.filter(|frame| frame.kind.language() == Some(language.name));
        let mut frames: Vec<_> = own.map(|frame| frame.lines[0].clone()).collect();
        frames.reverse();
        Interpreted { outcome: entry.outcome, frames, samples: entry.count.samples }
    });
    (finished.stdout, stacks.filter(|stack| !stack.frames.is_empty() || stack.outcome != Outcome::Complete).collect())
}

fn is_as_printed(frame: &Line, printed: &str) -> bool {
    let (name, line) = printed.rsplit_once(' ').unwrap();
    let has_name = name.strip_prefix('*').map_or(*frame.function == *name, |end| frame.function.ends_with(end));
    has_name && (line == "0" || line == frame.line.to_string())
}

/// Judges a command that runs the program `chains`.
pub fn check(sandbox: &Sandbox, language: &Language, script: &str) {
    let (printed, stacks) = record(sandbox, language, script);
    let chains: HashMap<_, Vec<_>> =
        printed.lines().filter_map(|line| line.split_once('\t')).map(|(n, it)| (n, it.split('\t').collect())).collect();
    let (mut right, mut wrong, mut incomplete) = (0, 0, 0);
    for Interpreted { outcome, frames, samples } in &stacks {
        let names = || frames.iter().map(|frame| &*frame.function);
        let leaf = names().enumerate().find_map(|(at, name)| Some((at, name.split_once("spin_")?.1)));
        if *outcome != Outcome::Complete || names().any(|name| name == format!("[{}]", language.name)) {
            incomplete += samples;
        } else if let Some((at, number)) = leaf {
            let Some(callers) = chains.get(number) else { panic!("chain {number} has printed nothing") };
            let is_own = |name: &str| !name.contains("link") && (!name.contains("tiny_") || name.ends_with(number));
            if callers.len() == at
                && frames.iter().zip(callers).all(|(frame, printed)| is_as_printed(frame, printed))
                && names().skip(at).all(is_own)
            {
                right += samples;
            } else {
                wrong += samples;
                let same =
                    frames.iter().zip(callers).take_while(|(frame, printed)| is_as_printed(frame, printed)).count();
                let got: Vec<_> =
                    frames[same..].iter().take(4).map(|it| format!("{} {}", it.function, it.line)).collect();
                eprintln!("wanted {:?} after {same} frames of chain {number}, and got {got:?}", callers.get(same));
            }
        }
    }
    let all: u64 = stacks.iter().map(|stack| stack.samples).sum();
    eprintln!(
        "{script}: {right} right and {wrong} wrong in {} chains; {incomplete} of {all} lack something",
        chains.len()
    );
    assert!(right >= 1000 && wrong * 1000 < right && incomplete * 100 < all);
}

/// Judges an interpreter, which may come with flags.
pub fn generated_chains_match_the_languages_own_backtrace(language: &Language, interpreter: &str) {
    check(&Sandbox::new(), language, &format!("{interpreter} {} {SECONDS}", language.program("chains")));
}
