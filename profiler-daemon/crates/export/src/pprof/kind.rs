//! pprof has no field for the kind of a frame. It is inferred, and written in a field of our own where that would fail.

use profiler_model::{FrameKind, Location};

/// A kind's number in [`super::proto::Location::kind`] is its position here, plus 1.
const KINDS: [FrameKind; 12] = [
    FrameKind::Native,
    FrameKind::Interpreter,
    FrameKind::Kernel,
    FrameKind::Python,
    FrameKind::Jit,
    FrameKind::Marker,
    FrameKind::Java,
    FrameKind::JavaScript,
    FrameKind::DotNet,
    FrameKind::Ruby,
    FrameKind::Php,
    FrameKind::Perl,
];

fn infer(location: &Location) -> FrameKind {
    let Some(line) = location.lines.first() else { return FrameKind::Native };
    match &location.module {
        Some(module) if module.path.starts_with("[kernel") => FrameKind::Kernel,
        None if line.file.as_ref().is_some_and(|file| file.ends_with(".py")) => FrameKind::Python,
        _ => FrameKind::of_plain_name(&line.function),
    }
}

/// The field's value for a location.
pub fn encode(location: &Location) -> u64 {
    let position = KINDS.iter().position(|&kind| kind == location.kind && kind != infer(location));
    position.map_or(0, |position| position as u64 + 1)
}

/// The kind of a location whose field has this value.
pub fn decode(number: u64, location: &Location) -> FrameKind {
    KINDS.get(number.wrapping_sub(1) as usize).copied().unwrap_or_else(|| infer(location))
}
