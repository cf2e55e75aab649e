//! How fast history answers, and what it takes on disk and in memory, for a generated busy host of 16 cores.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::shell::{self, Checked, as_root};
use crate::tools;

const PACKAGES: &[&str] = &["curl", "g++", "iproute2", "openssl", "python3", "redis-server", "redis-tools"];
const TOKEN: &str = "benchmark";
const RUNS: usize = 5;
/// The short queries come first, so that the peak memory after them is theirs alone.
const SHORT: [(&str, &str); 3] = [
    ("15 minutes, pprof", "profile?from=-15m"),
    ("15 minutes, the page's flame graph", "flamegraph?from=-15m"),
    ("15 minutes three days ago, pprof", "profile?from=-72h15m&to=-72h"),
];
const LONG: [(&str, &str); 5] = [
    ("24 hours, pprof", "profile?from=-24h"),
    ("24 hours, the page's flame graph", "flamegraph?from=-24h"),
    ("24 hours, processes", "processes?from=-24h"),
    ("7 days, timeline by unit", "timeline?from=-7d&group_by=unit"),
    ("All of history, pprof", "profile?from=-100d"),
];

pub fn run(profilerd: &Path) -> Result<()> {
    tools::apt(PACKAGES)?;
    let scratch = shell::target_dir().join("bench-history");
    let clear = || as_root("rm").arg("-rf").arg(&scratch).run();
    clear()?;
    std::fs::create_dir_all(&scratch)?;
    let mut record = as_root("unshare");
    record.args([
        "--pid",
        "--net",
        "--fork",
        "--mount-proc",
        "--kill-child",
        "sh",
        "-c",
        include_str!("history-recording.sh"),
        "sh",
    ]);
    record.arg(profilerd).current_dir(&scratch).run()?;

    let [week, ten_weeks] = [7, 70].map(|days| measure(profilerd, &scratch, days));
    println!("| | 7 days | 70 days |\n| --- | --- | --- |");
    for ((name, week), (_, ten_weeks)) in week?.into_iter().zip(ten_weeks?) {
        println!("| {name} | {week} | {ten_weeks} |");
    }
    clear()
}

fn measure(profilerd: &Path, scratch: &Path, days: u16) -> Result<Vec<(&'static str, String)>> {
    let directory = scratch.join(format!("{days}-days"));
    let mut synthesize = as_root(profilerd);
    synthesize
        .args(["synthesize", "--log-level=info"])
        .arg(scratch.join("recording"))
        .arg(&directory)
        .arg(days.to_string())
        .run()?;
    let bytes: f64 = as_root("stat").arg("--format=%s").arg(directory.join("history.db")).read()?.parse()?;
    let mebibytes = bytes / f64::from(1 << 20);
    let mut rows = vec![("On disk", format!("{mebibytes:.0} MiB, {:.1} MiB a day", mebibytes / f64::from(days)))];

    let daemon = Daemon::start(profilerd, &directory)?;
    for (queries, memory) in [(&SHORT[..], "Peak memory so far"), (&LONG[..], "Peak memory in all")] {
        for &(name, query) in queries {
            rows.push((name, daemon.time(query)?));
        }
        rows.push((memory, daemon.peak_memory()?));
    }
    Ok(rows)
}

struct Daemon {
    child: Child,
    pid: String,
    url: String,
}

impl Daemon {
    /// It samples only this process, which is idle.
    fn start(profilerd: &Path, directory: &Path) -> Result<Self> {
        let mut command = as_root("sh");
        command
            .args(["-c", r#"echo $$ >&2; exec "$@""#, "sh"])
            .arg(profilerd)
            .arg("run")
            .arg("--data-dir")
            .arg(directory);
        command.args(["--listen=127.0.0.1:0", "--retention=100d", "--retention-size=100GiB", "--token", TOKEN]);
        let mut child = command.arg(format!("--pid={}", std::process::id())).stderr(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(child.stderr.as_mut().context("no pipe")?).lines().map_while(Result::ok);
        let pid = log.next().unwrap_or_default();
        let url = log.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned()));
        Ok(Self { child, pid, url: url.context("the daemon did not start")? })
    }

    /// The median time to the answer's last byte, and the daemon's mean CPU time, which a busy machine changes less.
    fn time(&self, query: &str) -> Result<String> {
        let mut curl = Command::new("curl");
        curl.args([
            "-sS",
            "--noproxy",
            "*",
            "-o",
            "/dev/null",
            "-w",
            "%{http_code} %{time_total}",
            "--oauth2-bearer",
            TOKEN,
        ]);
        curl.arg(format!("{}/api/v1/{query}", self.url));
        let (mut times, mut verdict, cpu_before) = (Vec::new(), "", self.cpu_millis()?);
        for _ in 0..RUNS {
            let written = curl.read()?;
            let (status, seconds) = written.split_once(' ').context("curl wrote no time")?;
            ensure!(matches!(status, "200" | "413"), "{query} got status {status}");
            verdict = if status == "413" { "refused in " } else { "" };
            times.push(seconds.parse::<f64>()?);
        }
        times.sort_by(f64::total_cmp);
        let cpu = (self.cpu_millis()? - cpu_before) / RUNS;
        Ok(format!("{verdict}{:.0} ms ({cpu} ms of CPU)", 1e3 * times[RUNS / 2]))
    }

    fn cpu_millis(&self) -> Result<usize> {
        const MILLIS_PER_TICK: usize = 10;
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        Ok(user_and_system.map(str::parse::<usize>).sum::<Result<usize, _>>()? * MILLIS_PER_TICK)
    }

    fn peak_memory(&self) -> Result<String> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the daemon has ended")?;
        Ok(format!("{} MiB", line.trim().trim_end_matches(" kB").parse::<u64>()? / 1024))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if as_root("sh").args(["-c", r#"kill "$0""#, &self.pid]).run().is_ok() {
            drop(self.child.wait());
        }
    }
}
