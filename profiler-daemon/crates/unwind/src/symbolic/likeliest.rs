//! Follows one path through some code, which is much quicker than exploring them all.

use super::isa::{Condition, Flow, Isa};
use crate::instructions::Text;

/// A path is read in at most this many blocks of this size.
const MAX_BLOCKS: usize = 8;
const BLOCK: usize = 512;

pub fn first_on_path<I: Isa>(text: &dyn Text, mut pc: u64, is_wanted: &dyn Fn(u64) -> bool) -> Option<u64> {
    let (mut block, mut loops, mut is_type_check) = ([0; BLOCK], Vec::new(), false);
    for _ in 0..MAX_BLOCKS {
        let length = text.read(pc, &mut block);
        let mut bytes = &block[..length];
        while let Some((instruction, length)) = I::decode(bytes, pc) {
            let next = pc.wrapping_add(length);
            bytes = &bytes[length as usize..];
            pc = match I::flow(&instruction) {
                _ if is_wanted(next) => return Some(next),
                Flow::Next | Flow::Call => next,
                // The way on is for one class only, and may be its inlined method. The other way is still the caller's.
                Flow::Branch(target, Condition::NotEqual) if is_type_check && target > next => target,
                Flow::Branch(target, _) if target >= next || loops.contains(&next) => next,
                Flow::Branch(target, _) | Flow::Jump(target) => target,
                Flow::IndirectJump | Flow::Return | Flow::Trap => return None,
            };
            is_type_check = I::checks_type(&instruction);
            if pc != next {
                loops.push(next);
                break;
            }
        }
        if is_wanted(pc) {
            return Some(pc);
        }
    }
    None
}
