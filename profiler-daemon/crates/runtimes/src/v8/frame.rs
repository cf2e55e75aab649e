//! V8's frames. All its code keeps a frame pointer, though much of it runs with no frame of its own.
//!
//! ```text
//!   fp +  8  return address
//!   fp       caller's frame pointer
//!   fp -  8  context, or in a stub's frame a small number for its type
//!   fp - 16  closure
//!   fp - 32  bytecode            these three only in the frames of the interpreter and of baseline code
//!   fp - 40  offset in that, or in baseline code its feedback
//!   fp - 48  feedback, since 12
//! ```

use profiler_model::Snapshot;

use super::arch;
use super::functions::Hints;

/// What the frames of the interpreter and of baseline code have.
pub struct BytecodeFrame {
    pub bytecode: u64,
    /// In the interpreter's, a small integer.
    pub offset: u64,
    pub hints: Hints,
}

impl BytecodeFrame {
    /// `None` if the frame is too small, or is a stub's.
    pub fn at(sp: u64, fp: u64, stack: &Snapshot) -> Option<Self> {
        let below = |offset: u64| stack.word(fp.checked_sub(offset).filter(|&slot| slot >= sp)?);
        below(8).filter(|context| context & 1 == 1)?;
        let (bytecode, offset) = (below(32).filter(|bytecode| bytecode & 7 == 1)?, below(40)?);
        Some(Self { bytecode, offset, hints: [below(16)?, below(48).unwrap_or(0), offset] })
    }
}

/// The type of the frame at `fp` if it is a stub's or WebAssembly's, and the word in which the latter has its instance.
pub fn stub_frame(fp: u64, stack: &Snapshot) -> Option<(u64, u64)> {
    let marker = stack.word(fp.wrapping_sub(8)).filter(|marker| *marker < 256 && marker & 1 == 0)?;
    Some((marker >> 1, stack.word(fp.wrapping_sub(16)).unwrap_or(0)))
}

/// The caller of the frame at `fp`: its address, its stack pointer and its frame pointer. The error is a missing word.
pub fn caller(fp: u64, stack: &Snapshot, is_regexp: bool) -> Result<[u64; 3], u64> {
    let word = |address: u64| stack.word(address).ok_or(address);
    let sp = fp.wrapping_add(16 + arch::saved_above_frame(stub_frame(fp, stack).map(|(kind, _)| kind), is_regexp));
    Ok([word(fp.wrapping_add(8))?, sp, word(fp)?])
}
