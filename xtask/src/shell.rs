//! Running other programs, and the places that the tasks share.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// The top of the repository.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."))
}

/// Where cargo builds.
pub fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Ways to run a command that treat a bad exit status as an error.
pub trait Checked {
    /// Runs it with our own output.
    fn run(&mut self) -> Result<()>;
    /// Runs it, and returns its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Checked for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run {}", self.get_program().display()))?;
        ensure!(status.success(), "`{}` failed: {status}", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run {}", self.get_program().display()))?;
        ensure!(output.status.success(), "`{}` failed: {}", describe(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}

/// Cargo, at the top of the repository.
pub fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace()).args(arguments);
    // These describe xtask itself. Some build scripts watch them, and would make cargo build everything again.
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a cargo command that builds, and returns the path of the program that it made for the target `name`.
pub fn build_program(arguments: &[&str], name: &str) -> Result<PathBuf> {
    program_of(&mut cargo(arguments), name)
}

/// The same, for a command that is already set up.
pub fn program_of(cargo: &mut Command, name: &str) -> Result<PathBuf> {
    let messages = cargo.args(["--locked", "--message-format=json-render-diagnostics"]).read()?;
    let mut artifacts = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let path =
        artifacts.find_map(|it| Some(it["executable"].as_str().filter(|_| it["target"]["name"] == name)?.into()));
    path.with_context(|| format!("cargo built no program called {name}"))
}

/// Writes a file, and the directories above it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, contents))
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Makes `directory` exist and be empty.
pub fn fresh(directory: PathBuf) -> Result<PathBuf> {
    if directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

pub fn is_root() -> bool {
    Path::new("/proc/self").metadata().is_ok_and(|own| own.uid() == 0)
}

/// `program` as root. Through sudo, it keeps the `PROFILERD_*` variables.
pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return Command::new(program);
    }
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut command = Command::new("sudo");
    command.args(names.filter(|name| name.starts_with("PROFILERD_")).map(|name| format!("--preserve-env={name}")));
    command.arg(program);
    command
}

/// Announces a step, and says how long it took.
pub fn step<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {name}");
    let started = Instant::now();
    let value = work().with_context(|| name.to_owned())?;
    eprintln!("==> {name}: done in {} s", started.elapsed().as_secs());
    Ok(value)
}
