//! .NET's frames. The runtime describes them as Windows does, by codes that undo a prologue, last step first.
//!
//! ```text
//!   CFA
//!           the return address, the frame pointer, and the other registers that the prologue has saved
//!           the locals, which after on-stack replacement include the frame that was replaced
//!   base    sp. In a function that allocates on the stack it is the frame pointer, less an offset
//! ```

/// The most registers that are restored on any architecture.
const MAX_SAVED: usize = 6;
pub const UNSAVED: u32 = u32::MAX;

/// How to find a frame's caller. All but `frame_offset` are offsets from the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRule {
    /// How far the frame pointer is above the base, if the stack pointer is not the base.
    pub frame_offset: Option<u32>,
    pub cfa: u32,
    /// While it is [`UNSAVED`], it is in the link register.
    pub return_address: u32,
    /// In the order of the architecture's `SAVED`.
    pub saved: [u32; MAX_SAVED],
}

impl FrameRule {
    /// That of code with nothing on the stack.
    pub const EMPTY: Self = Self { frame_offset: None, cfa: 0, return_address: UNSAVED, saved: [UNSAVED; _] };
}
