//! `cargo xtask test`: everything that CI runs.

use std::env;
use std::ffi::OsString;
use std::panic::resume_unwind;
use std::process::Command;
use std::thread::{self, ScopedJoinHandle};

use anyhow::Result;

use crate::arch::Arch;
use crate::shell::{self, Checked, cargo, step};
use crate::{ebpf, layers, package, tools, vm, web};

/// The Debian packages that the default tests use, one to a line.
#[rustfmt::skip]
const PACKAGES: &[&str] = &[
    "bindfs",
    "binutils",
    "busybox-static",
    "chromium",
    "clang",
    "cpio",
    "curl",
    "debuginfod",
    "dwz",
    "flake8",
    "g++",
    "gcc",
    "gcc-aarch64-linux-gnu",
    "gdb",
    "golang-go",
    "iproute2",
    "libc6-dbg",
    "libc6-dev",
    "libc6-dev-arm64-cross",
    "libfcgi-bin",
    "libperl-critic-perl",
    "libperl-dev",
    "libphp-embed",
    "libssl-dev",
    "libpython3.11-dev",
    "lld",
    "mold",
    "musl-tools",
    "nodejs",
    "openjdk-17-jdk-headless",
    "openssl",
    "php-cli",
    "php-codesniffer",
    "php-dev",
    "php-fpm",
    "pkgconf",
    "prometheus",
    "python3",
    "python3-greenlet",
    "qemu-system-arm",
    "qemu-system-x86",
    "qemu-user-static",
    "redis-server",
    "redis-tools",
    "rubocop",
    "ruby-dev",
    "shellcheck",
    "systemd",
    "util-linux",
    "xz-utils",
];

/// What `--full` adds to them.
#[rustfmt::skip]
const FULL_PACKAGES: &[&str] = &[
    "buildah",
    "firefox-esr",
    "erlang-base",
    "puma",
    "runc",
];

/// The conda-forge environments of `--full`, by name. Tests find them with `support::tool`.
#[rustfmt::skip]
const FULL_ENVIRONMENTS: &[(&str, &[&str])] = &[
    ("dotnet8", &["dotnet-sdk=8", "dotnet-aspnetcore=8"]),
    ("dotnet9", &["dotnet-sdk=9", "dotnet-aspnetcore=9"]),
    tools::DOTNET,
    FIREFOX_PROFILER,
    GO,
    ("go112", &["go-nocgo=1.12"]),
    ("go115", &["go-nocgo=1.15"]),
    ("go116", &["go-nocgo=1.16"]),
    ("go117", &["go-nocgo=1.17"]),
    ("java8", &["openjdk=8"]),
    ("java11", &["openjdk=11"]),
    ("java17", &["openjdk=17"]),
    ("java21", &["openjdk=21"]),
    ("java24", &["openjdk=24"]),
    ("java25", &["openjdk=25"]),
    tools::KUBERNETES,
    ("node18", &["nodejs=18"]),
    ("node20", &["nodejs=20"]),
    ("node22", &["nodejs=22"]),
    ("node24", &["nodejs=24"]),
    ("node26", &["nodejs=26"]),
    ("ocaml", &["ocaml=5"]),
    ("perl532", &["perl=5.32"]),
    ("perl544", &["perl=5.44"]),
    ("php74", &["php=7.4"]),
    ("php80", &["php=8.0"]),
    ("php81", &["php=8.1"]),
    ("php85", &["php=8.5"]),
    ("py-spy", &["py-spy"]),
    ("python38", &["python=3.8"]),
    ("python39", &["python=3.9"]),
    ("python310", &["python=3.10"]),
    ("python311", &["python=3.11"]),
    ("python312", &["python=3.12"]),
    ("python313", &["python=3.13.*=*_cp313"]),
    ("python313t", &["python=3.13.*=*_cp313t"]),
    ("python314", &["python=3.14.*=*_cp314"]),
    ("python314t", &["python=3.14.*=*_cp314t"]),
    ("python315", &["python=3.15.*=*_cp315"]),
    ("ruby31", &["ruby=3.1"]),
    ("ruby32", &["ruby=3.2"]),
    ("ruby33", &["ruby=3.3"]),
    ("ruby34", &["ruby=3.4"]),
    ("ruby40", &["ruby=4.0"]),
];

/// The Node.js for the Firefox Profiler's command line, which npm then adds.
const FIREFOX_PROFILER: (&str, &[&str]) = ("firefox-profiler", &["nodejs=24"]);
/// Debian's Go is too old for the OpenTelemetry collector.
const GO: (&str, &[&str]) = ("go", &["go-nocgo>=1.26"]);

#[derive(clap::Args)]
pub struct Options {
    /// Also run the tests that are ignored for their length or their heavy runtimes
    #[arg(long)]
    full: bool,
    /// Run only the tests whose names contain one of these, and no lints
    filters: Vec<String>,
}

pub fn test(options: &Options) -> Result<()> {
    // Installing leaves a core free, so the cross build runs meanwhile.
    let cross_build = options.filters.is_empty().then(cross_build).transpose()?;
    let cross_built = thread::scope(|scope| {
        let build = cross_build.map(|mut cargo| scope.spawn(move || shell::program_of(&mut cargo, "profilerd")));
        step("Installing packages", || install(options.full))?;
        step("Installing the web page's checkers", web::install)?;
        let finish = |build: ScopedJoinHandle<_>| build.join().unwrap_or_else(|panic| resume_unwind(panic));
        step("The rest of the cross build", || build.map(finish).transpose())
    })?;
    if options.filters.is_empty() {
        step("Lints", lint)?;
        if options.full {
            step("Lints of the OTLP receiver", vet_otlp_receiver)?;
            let mut clippy = Arch::OTHER.cargo(&["clippy", "--locked", "--all-targets"])?;
            step("Lints of the other architecture's tests", || clippy.args(["--", "--deny", "warnings"]).run())?;
        }
        step("Lints of the web page", web::lint)?;
        let compare = || if options.full { ebpf::build(true) } else { ebpf::check_own() };
        step("The eBPF programs", || ebpf::clippy().and_then(|()| compare()))?;
    }

    let mut selection: Vec<&str> = options.filters.iter().map(String::as_str).collect();
    if options.full {
        // The `guest` tests take over the whole machine, so only `cargo xtask vm` runs them.
        selection.extend(["--include-ignored", "--skip", "guest::"]);
    }
    let live = step("Building the tests", || shell::build_program(&["test", "--no-run"], "live"))?;
    step("Unit tests", || cargo(&["test", "--locked", "--lib", "--"]).args(&selection).run())?;
    let binary = shell::build_program(&["test", "--no-run"], "profilerd")?;
    step("Packaging", || package::assemble(Arch::HOST, &binary, &package::test_packages_dir(Arch::HOST)))?;
    step("Live tests", || with_our_environment_as_root(live.into()).args(&selection).run())?;
    if let Some(cross_built) = cross_built {
        step("The oldest tested kernel, on each architecture", || vm::smoke_oldest([&binary, &cross_built]))?;
    }
    Ok(())
}

pub fn install(full: bool) -> Result<()> {
    if !full {
        return tools::apt(PACKAGES);
    }
    tools::apt(&[PACKAGES, FULL_PACKAGES].concat())?;
    FULL_ENVIRONMENTS.iter().try_for_each(|(name, packages)| tools::conda(name, packages).map(drop))?;
    let node = tools::conda(FIREFOX_PROFILER.0, FIREFOX_PROFILER.1)?;
    tools::npm(&node, "@firefox-devtools/profiler-cli@0.10.0")
}

fn lint() -> Result<()> {
    cargo(&["fmt", "--all", "--check"]).run()?;
    layers::check()?;
    let all = ["--workspace", "--exclude", "profiler-ebpf", "--all-targets"];
    cargo(&["clippy", "--locked"]).args(all).args(["--", "--deny", "warnings"]).run()?;
    cargo(&["test", "--locked", "--package", "xtask"]).run()?;
    let go = r#"for file in $(find profiler-daemon/tests -name '*.go'); do
        gofmt "$file" | diff "$file" -
        [ -e "${file%/*}/go.mod" ] || go vet "$file"
    done"#;
    Command::new("sh").args(["-ec", go]).current_dir(shell::workspace()).run()?;
    Command::new("flake8")
        .args(["--max-line-length=120", "--extend-exclude=node_modules", "profiler-daemon", "xtask"])
        .current_dir(shell::workspace())
        .run()?;
    let interpreted = "rubocop --cache false --only Layout,Lint ruby bench/*.rb
        phpcs -n --standard=PSR12 php bench/*.php
        perlcritic --quiet perl bench/*.pl";
    let programs = shell::workspace().join("profiler-daemon/tests/programs");
    Command::new("sh").args(["-ec", interpreted]).current_dir(programs).run()?;
    let scripts =
        "grep -rlIZ '^#!/bin/.*sh$' .ci deploy profiler-daemon/fuzz profiler-daemon/tests xtask | xargs -0 shellcheck";
    Command::new("sh").args(["-c", scripts]).current_dir(shell::workspace()).run()
}

/// The build of the daemon for the other architecture. clippy stands in for rustc, as it does in `cargo clippy`, so that
/// its lints cost no second pass over the dependencies.
fn cross_build() -> Result<Command> {
    let mut build = Arch::OTHER.cargo(&["build", "--quiet", "--bin", "profilerd"])?;
    build.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "-Dwarnings");
    Ok(build)
}

/// Vetting it compiles the collector's packages, which takes minutes.
fn vet_otlp_receiver() -> Result<()> {
    let mut go = Command::new(tools::conda(GO.0, GO.1)?.join("bin/go"));
    go.arg("vet").env("CGO_ENABLED", "0").env_remove("GOROOT");
    go.current_dir(shell::workspace().join("profiler-daemon/tests/programs/otlp-receiver")).run()
}

/// The tests run the user's own compilers, which sudo's `PATH` and `HOME` would hide.
pub fn with_our_environment_as_root(program: OsString) -> Command {
    let mut command = Command::new(if shell::is_root() { "env" } else { "sudo" });
    if !shell::is_root() {
        command.args(["--preserve-env", "env"]);
        command.args(["PATH", "HOME"].map(|name| format!("{name}={}", env::var(name).unwrap_or_default())));
    }
    command.arg(program).current_dir(shell::workspace().join("profiler-daemon"));
    command
}
