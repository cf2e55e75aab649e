//! A single stack as JSON, in crash reports and thread dumps.

use std::sync::Arc;

use profiler_export::Style;
use profiler_model::{CrashFrame, Location};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
pub struct Frame {
    pub name: Arc<str>,
    kind: Style,
    file: Option<Arc<str>>,
    line: Option<u32>,
    module: Option<String>,
    offset: Option<u64>,
    build_id: Option<String>,
    /// On the last frame of a cycle: how many frames the cycle has, and how many further turns were folded.
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<Value>,
}

/// A frame for each of a location's functions, inlined or not, innermost first.
pub fn of_location(location: &Location) -> impl Iterator<Item = Frame> {
    let module = location.module.as_deref();
    location.lines.iter().enumerate().rev().map(move |(position, line)| Frame {
        name: line.function.clone(),
        kind: Style::of(location, position),
        file: line.file.clone(),
        line: Some(line.line).filter(|&line| line != 0),
        module: module.map(|module| module.path.clone()),
        offset: module.map(|_| location.offset),
        build_id: module.map(|module| module.build_id.clone()).filter(|id| !id.is_empty()),
        repeat: None,
    })
}

/// The same for all steps of a report's stack.
pub fn of_steps(steps: &[CrashFrame]) -> Vec<Frame> {
    let (mut frames, mut starts) = (Vec::<Frame>::new(), Vec::new());
    for step in steps {
        match step {
            CrashFrame::At(location) => {
                starts.push(frames.len());
                frames.extend(of_location(location));
            }
            &CrashFrame::Repeat { cycle, times } => {
                let length = frames.len() - starts.get(starts.len().saturating_sub(cycle as usize)).unwrap_or(&0);
                if let Some(last) = frames.last_mut() {
                    last.repeat = Some(json!({ "frames": length, "times": times }));
                }
            }
        }
    }
    frames
}
