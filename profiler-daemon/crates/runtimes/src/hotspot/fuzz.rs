//! The fuzz harnesses of HotSpot's memory.

use super::{names, perf_map};
use crate::jit::image::Image;
use crate::jit::memory::Memory;

/// A JVM's memory, for [`hotspot_memory`] to start from.
pub fn hotspot_example() -> Vec<u8> {
    Image::of_jvm("a/A", 1).bytes
}

/// Takes the input for a JVM's memory, and unwinds the thread that it has.
pub fn hotspot_memory(input: &[u8]) {
    let (image, jvm) = (Image { bytes: input.into(), now: 0 }, Image::jvm());
    let trace = image.unwind(&jvm, &image.sample(0));
    for frame in &trace.frames {
        jvm.layout
            .get()
            .and_then(|layout| perf_map::contradicts(layout, Memory::of(&image), frame.pc, "void a.B.c(int)"));
    }
}

/// Takes the input for a class's name, a method's and a file's.
pub fn hotspot_names(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.splitn(3, ' ');
    let [class, method, file] = [(); 3].map(|()| parts.next().unwrap_or_default());
    assert!(!names::function(class, method, file).is_empty());
}
