//! A PID namespace, a mount namespace and a scratch directory for one test.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::thread::{UnshareFlags, move_into_link_name_space};
use tempfile::TempDir;

use super::{Finished, PROGRAMS, Process};

/// The namespace's first process. It reaps orphans, and ends when its input does, even if the test is killed.
///
/// PIDs start from a random number, because runtimes name files in the shared `/tmp` after them.
const INIT: &str = "echo $1 >/proc/sys/kernel/ns_last_pid; echo ready; exec env --ignore-signal=CHLD cat";

/// Whatever was started in it ends when it is dropped.
pub struct Sandbox {
    unshare: Option<Child>,
    directory: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        assert!(rustix::process::geteuid().is_root(), "the live tests need root; run `cargo xtask test`");
        let directory = tempfile::Builder::new().prefix("profilerd-test-").tempdir().unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        let first_pid = 1000 + crc32fast::hash(directory.path().as_os_str().as_encoded_bytes()) % 20_000;
        let mut unshare = Command::new("unshare")
            .args(["--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", INIT, "init"])
            .arg(first_pid.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(unshare.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "unshare could not make the namespaces");
        Self { unshare: Some(unshare), directory }
    }

    /// The full path of `name` in the scratch directory, which every user may write.
    pub fn path(&self, name: &str) -> String {
        self.directory.path().join(name).to_str().unwrap().to_owned()
    }

    /// Writes a file in the scratch directory, and returns its full path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// A command for [`Self::spawn`] or [`Self::run`]. It starts in the scratch directory, without our own settings.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).stdin(Stdio::null());
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if ["SUDO_", "PROFILERD_", "NOTIFY_SOCKET", "WATCHDOG_"].iter().any(|prefix| name.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
    }

    /// Starts `command` inside the namespaces, and collects its output.
    pub fn spawn(&self, command: &mut Command) -> Process {
        let unshare = self.unshare.as_ref().unwrap().id();
        let namespaces = ["pid_for_children", "mnt"].map(|name| File::open(format!("/proc/{unshare}/ns/{name}")));
        // Entering is for good, so a thread does it that then ends.
        let enter_and_spawn = || {
            // SAFETY: this parts the thread only from the others' working directory and root, not their descriptors.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }.unwrap();
            for namespace in namespaces {
                move_into_link_name_space(namespace.unwrap().as_fd(), None).unwrap();
            }
            Process::spawn(command)
        };
        std::thread::scope(|scope| scope.spawn(enter_and_spawn).join().unwrap())
    }

    /// Runs `command` inside the namespaces, to its end.
    pub fn run(&self, command: &mut Command) -> Finished {
        self.spawn(command).finish()
    }

    /// Runs a shell script, which must succeed, and returns its output. `$PROGRAMS` is `tests/programs`.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.run(self.command("sh").args(["-ec", script]).env("PROGRAMS", PROGRAMS)).assert_success().stdout
    }

    /// Builds a C file of `tests/programs` without frame pointers, and returns the program's path.
    #[track_caller]
    pub fn compile(&self, source: &str, flags: &[&str]) -> String {
        let name = Path::new(source).file_stem().unwrap().to_str().unwrap();
        self.compile_with("gcc", source, name, flags)
    }

    /// The same, with any compiler that takes gcc's flags, into the file `name`.
    #[track_caller]
    pub fn compile_with(&self, compiler: &str, source: &str, name: &str, flags: &[&str]) -> String {
        let mut command = self.command(compiler);
        command.args(["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-I", PROGRAMS, "-o", name]);
        self.run(command.arg(Path::new(PROGRAMS).join(source)).args(flags)).assert_success();
        self.path(name)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the input. It returns only once every `Process` has been reaped too, which may be later.
        if let Some(mut unshare) = self.unshare.take() {
            std::thread::spawn(move || unshare.wait());
        }
    }
}

#[test]
fn a_sandbox_shows_only_its_own_processes() {
    let sandbox = Sandbox::new();
    let spin = sandbox.compile("spin.c", &[]);
    let process = sandbox.spawn(&mut sandbox.command(&spin));
    assert_eq!(sandbox.shell(&format!("cat /proc/{}/comm", process.pid())), "spin\n");
    assert_eq!(sandbox.shell("set -- /proc/[0-9]*; echo $#"), "3\n", "its first process, spin and the shell");
}
