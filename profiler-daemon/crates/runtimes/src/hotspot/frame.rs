//! HotSpot's frames.
//!
//! ```text
//!            compiled                             interpreted
//!   CFA -  8  return address             fp +  8  return address
//!   CFA - 16  caller's frame pointer     fp       caller's frame pointer
//!             ...                        fp -  8  caller's sp
//!   sp = CFA - the blob's frame size     fp - 16  the top of its operands at the call that it is in, or else 0
//!                                        fp - 24  Method*
//!                                                 ...
//!                                                 bytecode pointer, in the last word but one of the fixed part
//! ```
//!
//! Compiled code saves the frame pointer and then uses it as any other register. It keeps no other register for its caller.

use profiler_model::Snapshot;

use super::arch::fixed_size;
use super::link::{LINKAGE, Link, word};

/// The fixed part of an interpreted frame.
pub struct InterpretedFrame {
    pub method: u64,
    pub bytecode_pointer: u64,
    /// The top of its operands at the call of the Java method that it is in, if any.
    pub calling_sp: Option<u64>,
    pub caller: Link,
}

impl InterpretedFrame {
    /// The inner `None` is a frame pointer that has no whole frame below it.
    pub fn at(link: Link, stack: &Snapshot, version: u64) -> Result<Option<Self>, u64> {
        if link.fp.checked_sub(link.sp).is_none_or(|size| size < fixed_size(version)) {
            return Ok(None);
        }
        let below = |offset: u64| word(stack, link.fp - offset);
        // Since 22 it is a number of words from the frame pointer.
        let absolute = |sp: u64| if sp.cast_signed() < 0 { link.fp.wrapping_add(sp.wrapping_mul(8)) } else { sp };
        Ok(Some(Self {
            method: below(24)?,
            bytecode_pointer: below(fixed_size(version) - 8)?,
            calling_sp: Some(below(16)?).filter(|&sp| sp != 0).map(absolute),
            // On arm64 a frame may lie in the room that an interpreted caller has left for more operands.
            caller: link.by_frame_pointer(stack)?.with_sp(below(8)?.max(link.fp.wrapping_add(LINKAGE))),
        }))
    }
}
