//! JavaScript frames, from real builds of Node.js. The host's is in the default run, and conda-forge's in the full one.

mod reports;
mod stacks;

use crate::support::{PROGRAMS, Recording, Sandbox};

const HOST: &str = "node";

/// A sandbox that has the addon of `shapes.js`.
fn with_addon() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile_with("gcc", "node/addon.c", "addon.node", &["-shared", "-fPIC"]);
    sandbox
}

/// The shell command that runs `shapes.js`.
fn shapes(node: &str, flags: &str, arguments: &str) -> String {
    format!("{node} {flags} {PROGRAMS}/node/shapes.js {arguments}")
}

#[track_caller]
fn record(sandbox: &Sandbox, frequency: &str, command: &str) -> Recording {
    eprintln!("{command}");
    sandbox.record(&["--frequency", frequency], &["sh", "-c", &format!("echo $$ >pid; exec {command}")])
}

macro_rules! on_conda_forge {
    ($($environment:ident: $($flags:literal)*),*) => {$(
        mod $environment {
            #[test]
            #[ignore = "needs conda-forge's Node.js"]
            fn stacks_names_and_lines_are_right_in_each_tier() {
                let node = crate::support::tool(stringify!($environment), "bin/node");
                for flags in ["", "--no-opt --no-sparkplug", super::stacks::OWN_ENTRIES, $($flags),*] {
                    super::stacks::check_shapes(&node, flags);
                }
                super::stacks::check_lines(&node);
                super::stacks::check_churn(&node);
                super::reports::check_crash(&node);
            }
        }
    )*};
}

on_conda_forge!(
    node18: "--no-opt --sparkplug",
    node20: "--no-opt --sparkplug",
    node22: "--maglev --no-turbofan",
    node24: "--no-turbofan" "--no-turbofan --no-maglev",
    node26: "--no-turbofan" "--no-turbofan --no-maglev"
);
