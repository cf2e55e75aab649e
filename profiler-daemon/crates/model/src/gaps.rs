//! What a stack lacks: its outer frames, or some of its names.

use std::sync::Arc;

use super::location::{FrameKind, Location, Module};
use super::outcome::Truncation;

/// The most sources of unnamed frames that are noted for one stack. The innermost ones count.
const MAX_UNNAMED: usize = 4;

/// Where a frame without a name is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unnamed {
    /// In a file that has no symbol for it.
    File(Arc<Module>),
    /// In generated code.
    Generated,
    /// In the kernel.
    Kernel,
    /// In code that was not mapped or could not be read.
    Other,
}

/// The gaps in a stack. They are part of its series, so a process's ratios and hints need no look at its stacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gaps {
    /// Why it is truncated, if it is.
    pub truncation: Option<Truncation>,
    /// Where its frames without names are, each once. It is empty if every frame has a name.
    pub unnamed: Vec<Unnamed>,
}

impl Gaps {
    /// Those of a stack that runs from the root to the leaf.
    pub fn of(stack: &[Arc<Location>]) -> Self {
        let mut unnamed = Vec::new();
        // Code that an interpreter calls directly is its own JIT's, which the script's frame names already.
        let is_own_jit = |at: usize| {
            let caller = at.checked_sub(1).map(|caller| stack[caller].kind);
            stack[at].kind == FrameKind::Jit
                && caller.is_some_and(|it| it.is_interpreted() || it == FrameKind::Interpreter)
        };
        for source in (0..stack.len()).rev().filter(|&at| !is_own_jit(at)).filter_map(|at| stack[at].unnamed()) {
            if unnamed.len() < MAX_UNNAMED && !unnamed.contains(&source) {
                unnamed.push(source);
            }
        }
        let marker = stack.first().filter(|root| root.kind == FrameKind::Marker).and_then(|root| root.lines.first());
        let reason = marker.and_then(|line| line.function.strip_prefix("[truncated: ")?.strip_suffix(']'));
        Self { truncation: reason.and_then(Truncation::from_name), unnamed }
    }
}

impl Location {
    /// Where the frame is, if it has no real name. A marker is no frame, and lacks none.
    pub fn unnamed(&self) -> Option<Unnamed> {
        let name = &*self.lines.first()?.function;
        let is_offset = || name.trim_end_matches(|c: char| c.is_ascii_hexdigit()).ends_with("+0x");
        match (self.kind, name) {
            (FrameKind::Marker, _) => None,
            (FrameKind::Jit, "[jit]") => Some(Unnamed::Generated),
            (FrameKind::Kernel, "[kernel]") => Some(Unnamed::Kernel),
            (_, "[unknown]" | "[python]" | "[java]" | "[javascript]" | "[dotnet]" | "[ruby]" | "[php]" | "[perl]") => {
                Some(Unnamed::Other)
            }
            (FrameKind::Native | FrameKind::Interpreter, _) if is_offset() => {
                Some(self.module.clone().map_or(Unnamed::Other, Unnamed::File))
            }
            _ => None,
        }
    }
}
