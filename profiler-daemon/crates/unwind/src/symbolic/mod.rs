//! Finds a frame's rule in code that has no table, by running its instructions on symbols instead of numbers.
//!
//! [`exits`] goes on from the frame's address to a return. That needs no symbol, and works alike in a prologue, a body,
//! an epilogue or a tail call. [`entries`] goes from a function's start to the frame, for functions that never return.
//! An architecture supplies an [`Isa`], which decodes instructions and says what they do.

mod entries;
mod exits;
mod explorer;
mod isa;
mod likeliest;
mod machine;

pub use self::isa::{AfterCall, Condition, Departure, Flow, Isa};
pub use self::machine::{Abi, CONSTANT, Machine, Symbol};
use crate::instructions::{Confidence, Paths, Reach, Text};
use crate::rule::Rule;
use crate::trace::Position;

impl<I: Isa> Paths for I {
    fn exits(&self, text: &dyn Text, pc: u64, position: Position) -> Vec<(Confidence, Rule)> {
        exits::exits::<I>(text, pc, position)
    }

    fn exits_or_entries(&self, text: &dyn Text, pc: u64, position: Position) -> Vec<(Confidence, Rule)> {
        entries::add_entries(self, text, pc, position, self.exits(text, pc, position))
    }

    fn reach(&self, text: &dyn Text, function: u64, pc: u64) -> Reach {
        entries::reach::<I>(text, function, pc)
    }

    fn first_on_path(&self, text: &dyn Text, pc: u64, is_wanted: &dyn Fn(u64) -> bool) -> Option<u64> {
        likeliest::first_on_path::<I>(text, pc, is_wanted)
    }
}
