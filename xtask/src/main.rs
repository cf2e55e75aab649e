//! Tasks that build, test, measure and package profilerd. Run them with `cargo xtask`.

mod arch;
mod bench;
mod debian;
mod ebpf;
mod fuzz;
mod layers;
mod package;
mod run;
mod shell;
mod soak;
mod test;
mod tools;
mod vm;
mod web;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the daemon and start it, through sudo if needed
    #[command(disable_help_flag = true)]
    Run {
        /// Flags for `profilerd run`, or another subcommand with its flags
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Install what the tests need, then run the lints, the unit tests and the live tests
    Test(test::Options),
    /// Check that no modules import each other, and that architecture code stays in its modules
    Layers,
    /// Rebuild the committed eBPF object
    Ebpf {
        /// Compare the result with the committed object, and leave that as it is
        #[arg(long)]
        check: bool,
    },
    /// Run the live tests on Debian's kernels, under QEMU
    Vm(vm::Options),
    /// Fuzz the parsers and the unwinder
    Fuzz(fuzz::Options),
    /// Measure the optimised daemon
    Bench(bench::Options),
    /// Run the daemon through faults, and then through long churn
    Soak(soak::Options),
    /// Build the Debian package, the tarball and the container image's files, under target/
    Package(package::Options),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Run { arguments } => run::run(&arguments),
        Task::Test(options) => test::test(&options),
        Task::Layers => layers::check(),
        Task::Ebpf { check } => ebpf::build(check),
        Task::Vm(options) => vm::vm(&options),
        Task::Fuzz(options) => fuzz::fuzz(&options),
        Task::Bench(options) => bench::bench(&options),
        Task::Soak(options) => soak::soak(&options),
        Task::Package(options) => package::package(&options),
    };
    if let Err(error) = result {
        eprintln!("xtask: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
