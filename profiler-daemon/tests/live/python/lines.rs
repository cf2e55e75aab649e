//! Files, lines and shares, as `go tool pprof` reads them.

use std::collections::BTreeMap;

use super::{DEBIAN, script};
use crate::support::{PROFILERD, Sandbox, build_pprof, tool};

const FUNCTIONS: [&str; 3] = ["large", "medium", "small"];

/// The samples in each of [`FUNCTIONS`], by line.
#[derive(Debug, Default)]
struct Shares(BTreeMap<(String, u32), f64>);

impl Shares {
    fn add(&mut self, function: &str, place: &str, samples: &str) {
        if let Some((_, line)) = place.split_once("shares.py:").filter(|_| FUNCTIONS.contains(&function)) {
            *self.0.entry((function.to_owned(), line.parse().unwrap())).or_default() += samples.parse::<f64>().unwrap();
        }
    }

    fn lines<'a>(&'a self, function: &'a str) -> impl Iterator<Item = (u32, f64)> + 'a {
        self.0.iter().filter(move |((name, _), _)| name == function).map(|((_, line), samples)| (*line, *samples))
    }

    fn hottest_lines(&self) -> [Option<u32>; 3] {
        FUNCTIONS.map(|function| self.lines(function).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(line, _)| line))
    }

    fn percent(&self, function: &str) -> f64 {
        100.0 * self.lines(function).map(|(_, samples)| samples).sum::<f64>() / self.0.values().sum::<f64>()
    }
}

fn record(sandbox: &Sandbox, command: &[&str]) -> Shares {
    build_pprof();
    let mut record = sandbox.command(PROFILERD);
    record.args(["record", "--frequency", "997", "--format", "pprof", "--output", "profile", "--"]).args(command);
    sandbox.run(&mut record).assert_success();
    let table =
        sandbox.shell("go tool pprof -top -lines -nodefraction=0 -sample_index=samples -symbolize=none profile");
    let mut shares = Shares::default();
    for row in table.lines() {
        if let [_, _, _, total, _, function, place] = row.split_whitespace().collect::<Vec<_>>()[..] {
            shares.add(function, place, total);
        }
    }
    shares
}

pub fn check_lines(python: &str) {
    let source = std::fs::read_to_string(script("shares.py")).unwrap();
    let hot: Vec<_> =
        (1..).zip(source.lines()).filter(|(_, line)| line.ends_with("# hot")).map(|it| Some(it.0)).collect();
    let shares = record(&Sandbox::new(), &[python, &script("shares.py"), "1"]);
    assert_eq!(shares.hottest_lines()[..], hot, "{shares:?}");
}

#[test]
fn frames_have_their_file_and_their_current_line() {
    check_lines(DEBIAN);
}

#[test]
#[ignore = "needs py-spy"]
fn shares_and_hottest_lines_agree_with_py_spy() {
    let (sandbox, spy) = (Sandbox::new(), tool("py-spy", "bin/py-spy"));
    let ours = record(&sandbox, &[DEBIAN, &script("shares.py"), "8"]);
    // Only the profile that it writes is judged, not how it exits. On a busy machine its pauses would starve the script.
    let mut command = sandbox.command(&spy);
    command.args(["record", "--nonblocking", "--rate", "997", "--format", "raw", "--output", "spy", "--"]);
    sandbox.run(command.args([DEBIAN, &script("shares.py"), "8"]));
    let mut theirs = Shares::default();
    for line in std::fs::read_to_string(sandbox.path("spy")).unwrap().lines() {
        if let [function, place, samples] = line.rsplit(';').next().unwrap().split(' ').collect::<Vec<_>>()[..] {
            theirs.add(function, place.trim_end_matches(')'), samples);
        }
    }
    assert_eq!(ours.hottest_lines(), theirs.hottest_lines());
    for function in FUNCTIONS {
        let (ours, theirs) = (ours.percent(function), theirs.percent(function));
        eprintln!("{function}: {ours:.1}%, and by py-spy {theirs:.1}%");
        assert!((ours - theirs).abs() <= 3.0);
    }
}
