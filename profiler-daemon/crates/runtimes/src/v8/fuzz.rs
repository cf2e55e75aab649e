//! The fuzz harnesses of V8's heap.

use super::exits::Exits;
use crate::jit::image::Image;
use crate::jit::memory::Memory;

/// A heap, for [`v8_memory`] to start from.
pub fn v8_example() -> Vec<u8> {
    Image::of_v8("outer", 1).bytes
}

/// Takes the input for a process's memory, and unwinds the thread that it has.
pub fn v8_memory(input: &[u8]) {
    let image = Image { bytes: input.into(), now: 0 };
    image.unwind(&Image::isolates(), &image.sample(0));
}

/// Takes the input for a module of WebAssembly.
pub fn wasm_names(input: &[u8]) {
    let image = Image { bytes: input.into(), now: 0 };
    let names = super::wasm::names::read(Memory::of(&image), &(0..input.len() as u64));
    assert!(names.iter().all(|(_, at)| at.end as usize <= input.len()));
}

/// Takes the input for code, its safepoints and its relocations at once.
pub fn v8_exits(input: &[u8]) {
    let (image, length) = (Image { bytes: input.into(), now: 0 }, input.len() as u64);
    let exits =
        Exits { start: length as u32 / 2, count: input.first().map_or(0, |&count| count.into()), metadata: 0..length };
    exits.original_return(Memory::of(&image), length as u32);
    assert!(exits.positions(Memory::of(&image), 0, input).unwrap_or_default().is_sorted_by_key(|(start, _)| *start));
}
