//! What an architecture finds in instructions.

/// An address in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// Its target, and the address that it returns to.
    Call(u64, u64),
    Jump(u64),
    Branch(u64),
    Data(u64),
}
