//! The registers that have a role in the calling convention.

use gimli::{AArch64 as A, Register};

use crate::symbolic::{Abi, Symbol};

/// The stack pointer.
pub const SP: Register = A::SP;
/// The frame pointer.
pub const FP: Register = A::X29;
/// The link register, in which a call leaves the return address.
pub const LR: Register = A::X30;
/// The program counter, which a rule sets to the return address.
pub const PC: Register = A::PC;
/// Stands for `xzr`, which has no DWARF number. No machine keeps its value.
pub const ZERO: Register = A::PC;
/// The registers that veneers and PLT stubs may use. With BTI, a tail call through a pointer uses one too.
pub const INTRA_CALL: [Register; 2] = [A::X16, A::X17];
/// The registers that a function must give back as it got them.
pub const CALLEE_SAVED: [Register; 11] =
    [A::X19, A::X20, A::X21, A::X22, A::X23, A::X24, A::X25, A::X26, A::X27, A::X28, FP];

/// The architecture, as a type.
#[derive(Clone)]
pub struct A64;

impl Abi for A64 {
    type Symbols = [Symbol; 32];
    const SP: Register = SP;
    const FP: Register = FP;
    const PC: Register = PC;
    const LINK: Option<Register> = Some(LR);
    const CALLEE_SAVED: &[Register] = &CALLEE_SAVED;
}
