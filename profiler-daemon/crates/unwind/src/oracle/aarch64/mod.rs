//! The oracle for arm64, which runs on any host.

mod assembly;
mod debuggee;
mod remote;

use self::debuggee::Emulated;
use super::examination::{examine, examine_chosen};

#[test]
fn generated_programs_unwind_at_every_instruction() {
    assert!(examine::<Emulated>(0..2, 4) > 10_000);
}

#[test]
#[ignore = "steps through half a million instructions under emulation"]
fn many_emulated_stacks_unwind_with_tables_and_without() {
    examine_chosen::<Emulated>(500..508, 200_000);
}
