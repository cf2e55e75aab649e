//! The registers that have a role in the calling convention.

use gimli::{Register, X86_64};

use crate::symbolic::{Abi, Symbol};

/// The stack pointer.
pub const SP: Register = X86_64::RSP;
/// The frame pointer.
pub const FP: Register = X86_64::RBP;
/// The program counter, which a rule sets to the return address.
pub const PC: Register = X86_64::RA;
/// The registers that a function must give back as it got them.
pub const CALLEE_SAVED: [Register; 6] = [X86_64::RBX, FP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];

/// The architecture, as a type.
#[derive(Clone)]
pub struct X86;

impl Abi for X86 {
    type Symbols = [Symbol; 16];
    const SP: Register = SP;
    const FP: Register = FP;
    const PC: Register = PC;
    const LINK: Option<Register> = None;
    const CALLEE_SAVED: &[Register] = &CALLEE_SAVED;
}
