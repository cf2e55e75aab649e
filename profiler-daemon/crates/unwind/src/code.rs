//! What a walk asks about code.

use std::sync::Arc;

use crate::compact::CompactRule;
use crate::instructions::Reach;
use crate::jit::JitUnwinder;
use crate::pc_info::{Exit, PcInfo};
use crate::target::Obstacle;
use crate::trace::Position;

/// Return addresses at which a process's stacks have broken off, the newest first. An unused entry is 0.
///
/// What lies above them looks sound at other times, but only by chance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Breaks {
    /// Those of the first frames of fibers that are copied away and back.
    pub copied_roots: [u64; 4],
    /// Those of the calls through a pointer that have led to such a first frame. They may lead elsewhere too.
    pub copied_root_calls: [u64; 4],
    /// Those at which the best guess gave no return address.
    pub bad_guesses: [u64; 8],
    /// Those that a guess gave, after which the walk came to a word that is none.
    pub misleading: [u64; 4],
}

/// The unwinder's one source of facts about code.
pub trait Code {
    /// Describes the address.
    fn info(&mut self, pc: u64, position: Position) -> Result<Arc<PcInfo>, Obstacle>;
    /// The compact rule of an interrupted address, if that is at hand.
    fn leaf_rule(&mut self, pc: u64) -> Option<CompactRule>;
    /// Gives the compact rules of return addresses, as far as they are at hand. It may hold a lock.
    fn compact_rules(&mut self) -> impl FnMut(u64) -> Option<CompactRule>;
    /// The ways out of the function from that address, the surest first. `info` is what [`Code::info`] gave for it.
    fn exits<'a>(&mut self, pc: u64, position: Position, info: &'a PcInfo) -> Result<&'a [Exit], Obstacle>;
    /// Follows the instructions from the start of a function to `pc`.
    fn reach(&mut self, function: u64, pc: u64) -> Result<Reach, Obstacle>;
    /// The runtime that owns the code at `pc`.
    fn jit(&self, _pc: u64) -> Result<Option<&dyn JitUnwinder>, Obstacle> {
        Ok(None)
    }
    /// What this process's earlier stacks have shown, if anything.
    fn breaks(&mut self) -> Option<Breaks>;
    /// Replaces that.
    fn set_breaks(&mut self, breaks: Breaks);
}
