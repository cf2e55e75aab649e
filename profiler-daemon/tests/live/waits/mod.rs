//! Threads that wait: off-CPU and wall time, thread dumps, and OOM reports.

mod dumps;
mod history;
mod oom;
mod times;

use serde_json::Value;

use crate::support::{PROGRAMS, Process, Sandbox, wait_until};

/// Starts a program that prints `ready`, and waits for that.
fn ready(sandbox: &Sandbox, command: &[&str]) -> Process {
    let process = sandbox.spawn(sandbox.command(command[0]).args(&command[1..]));
    wait_until("the program to be ready", || process.stdout().contains("ready"));
    process
}

/// A deadlock in C, beside `idle` threads that only sleep, and one in Python. All of their threads wait by then.
fn deadlocks(sandbox: &Sandbox, idle: &str) -> [Process; 2] {
    let c = ready(sandbox, &[&sandbox.compile("waits/waits.c", &[]), "deadlock", idle]);
    let python = ready(sandbox, &["/usr/bin/python3", &format!("{PROGRAMS}/waits/deadlock.py")]);
    [&c, &python].into_iter().for_each(wait_until_asleep);
    [c, python]
}

fn wait_until_asleep(process: &Process) {
    wait_until("every thread to sleep", || {
        let mut threads = std::fs::read_dir(format!("/proc/{}/task", process.outer_pid())).unwrap().flatten();
        threads.all(|thread| std::fs::read_to_string(thread.path().join("stat")).unwrap().contains(") S "))
    });
}

/// Whether frames in JSON, which are innermost first, have these names from the root on, with any others between.
pub fn runs_through(frames: &Value, chain: &[&str]) -> bool {
    let mut names = frames.as_array().unwrap().iter().rev().map(|frame| frame["name"].as_str().unwrap());
    !frames.to_string().contains("[truncated") && chain.iter().all(|link| names.any(|name| name.contains(link)))
}
