//! Steps from a frame to its caller, in the layouts that `frame` draws.

use profiler_model::Snapshot;
use profiler_unwind::Registers;
use profiler_unwind::native::FP;

/// The return address and the saved frame pointer.
pub const LINKAGE: u64 = 16;
/// No method's arguments and locals take more.
pub const MAX_LOCALS: u64 = 8 << 16;

/// The registers of a frame that matter to its callers.
#[derive(Clone, Copy)]
pub struct Link {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    /// The bits of a saved return address that are no pointer authentication code.
    address_mask: u64,
}

/// A word of the snapshot, or else its address.
pub fn word(stack: &Snapshot, address: u64) -> Result<u64, u64> {
    stack.word(address).ok_or(address)
}

impl Link {
    pub fn of(registers: &Registers) -> Self {
        Self {
            pc: registers.pc(),
            sp: registers.sp(),
            fp: registers.get(FP).unwrap_or(0),
            address_mask: registers.address(u64::MAX),
        }
    }

    /// `like` are any registers of the thread.
    pub fn registers(self, like: &Registers) -> Registers {
        let mut registers = like.only(self.pc, self.sp);
        registers.set(FP, Some(self.fp));
        registers
    }

    /// A caller whose frame pointer is this one.
    pub fn returning_to(self, pc: u64, sp: u64) -> Self {
        Self { pc: pc & self.address_mask, sp, ..self }
    }

    pub fn with_sp(self, sp: u64) -> Self {
        Self { sp, ..self }
    }

    /// The caller of a whole frame that ends at `cfa`.
    fn above(self, stack: &Snapshot, cfa: u64) -> Result<Self, u64> {
        let caller = self.returning_to(word(stack, cfa.wrapping_sub(8))?, cfa);
        Ok(Self { fp: word(stack, cfa.wrapping_sub(LINKAGE))?, ..caller })
    }

    /// Its caller, if its frame has this size.
    pub fn by_size(self, stack: &Snapshot, size: u64) -> Result<Self, u64> {
        self.above(stack, self.sp.wrapping_add(size))
    }

    /// Its caller, if it keeps a frame pointer.
    pub fn by_frame_pointer(self, stack: &Snapshot) -> Result<Self, u64> {
        self.above(stack, self.fp.wrapping_add(LINKAGE))
    }
}

/// Frames for those pairs of a return address and a stack pointer that are known, and not far from `link`.
pub fn near(link: Link, pairs: &[(Option<u64>, Option<u64>)]) -> Vec<Link> {
    let links = pairs.iter().filter_map(|&(pc, sp)| Some(link.returning_to(pc?, sp?)));
    links.filter(|caller| caller.sp.wrapping_sub(link.sp) < MAX_LOCALS).collect()
}
