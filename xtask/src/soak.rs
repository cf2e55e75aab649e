//! `cargo xtask soak`: the endurance tests, with the long churn on the optimised daemon.

use anyhow::Result;

use crate::arch::Arch;
use crate::shell::{self, Checked, step};
use crate::test;

#[derive(clap::Args)]
pub struct Options {
    /// How long the churn lasts
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    minutes: u64,
}

pub fn soak(options: &Options) -> Result<()> {
    step("Installing packages", || test::install(false))?;
    let profilerd = Arch::HOST.build_release()?;
    let live = shell::build_program(&["test", "--no-run"], "live")?;
    step("Faults and budgets", || {
        let selection = ["--include-ignored", "--skip", "soak::", "endurance::", "symbolizer::", "stacks::load::"];
        test::with_our_environment_as_root(live.clone().into()).args(selection).run()
    })?;
    step("Churn", || {
        let mut command = test::with_our_environment_as_root(live.into());
        command.env("SOAK_SECONDS", (60 * options.minutes).to_string()).env("SOAK_PROFILERD", profilerd);
        command.args(["--nocapture", "soak::"]).run()
    })
}
