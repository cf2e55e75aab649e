//! The oracle for x86-64, which needs such a host.

mod assembly;
mod debuggee;

use self::debuggee::Traced;
use super::examination::{examine, examine_chosen};

#[test]
fn generated_programs_unwind_at_every_instruction() {
    assert!(examine::<Traced>(0..6, 6) > 20_000);
}

#[test]
#[ignore = "steps through more than two million instructions"]
fn a_million_generated_stacks_unwind_with_tables_and_without() {
    examine_chosen::<Traced>(100..148, 1_000_000);
}
