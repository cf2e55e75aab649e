//! A process that a test started.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Pid, Signal, kill_process};

use super::wait_for;

/// It is killed when dropped. If the test is failing then, its standard error is shown.
pub struct Process {
    child: Child,
    program: String,
    /// Files, where pipes would stay open for as long as any descendant lives.
    outputs: [File; 2],
}

/// How a process ended, and what it wrote.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Starts `command` in the caller's namespaces.
    pub fn spawn(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        outputs.iter().for_each(|file| fcntl_setfl(file, OFlags::APPEND).unwrap());
        command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap());
        let program = command.get_program().display().to_string();
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        Self { child, program, outputs }
    }

    /// Runs `command` in the caller's namespaces, to its end.
    pub fn run(command: &mut Command) -> Finished {
        Self::spawn(command).finish()
    }

    /// Its PID inside the sandbox, which is the one that profilerd knows.
    pub fn pid(&self) -> u32 {
        let status = fs::read(format!("/proc/{}/status", self.outer_pid())).unwrap();
        let status = String::from_utf8_lossy(&status);
        let pids = status.lines().find(|line| line.starts_with("NSpid:")).unwrap();
        pids.split_whitespace().last().unwrap().parse().unwrap()
    }

    /// Its PID in the test's own `/proc`.
    pub fn outer_pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        contents(&self.outputs[0])
    }

    /// What it has written so far.
    pub fn stderr(&self) -> String {
        contents(&self.outputs[1])
    }

    /// Waits for it to exit.
    pub fn finish(mut self) -> Finished {
        let status = wait_for(&format!("{} to exit", self.program), || self.child.try_wait().unwrap());
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- standard error of {}:\n{}", self.program, self.stderr());
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
