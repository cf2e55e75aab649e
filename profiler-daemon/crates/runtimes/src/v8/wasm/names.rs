//! The names of a module's functions, from its binary format: those of its section `name`, and else of its exports.

use std::ops::Range;

use super::super::positions::unsigned;
use crate::jit::memory::Memory;

pub const MAGIC: &[u8] = b"\0asm\x01\0\0\0";
const CUSTOM: u8 = 0;
const EXPORTS: u8 = 7;
/// The kind of an export, and the subsection of names, that is of functions.
const EXPORTED_FUNCTION: u8 = 0;
const FUNCTION_NAMES: u8 = 1;
/// Further sections, and the rest of a longer one, are not read.
const MAX_SECTIONS: usize = 64;
const MAX_SECTION: u64 = 8 << 20;
const MAX_NAMES: usize = 128 * 1024;

/// A function's index, and where its name is in the module.
pub type Name = (u32, Range<u32>);

/// The names of the module at these addresses, by index. Of several for one function the best is the first.
pub fn read(memory: Memory<'_>, module: &Range<u64>) -> Vec<Name> {
    let (mut start, mut names, mut exports) = (module.start + MAGIC.len() as u64, Vec::new(), Vec::new());
    for _ in 0..MAX_SECTIONS {
        let Some((id, content)) = section(memory, start..module.end) else { break };
        let is_names = id == CUSTOM && memory.bytes(content.start, 5).is_some_and(|name| name == b"\x04name");
        if is_names || id == EXPORTS {
            let bytes = memory.bytes(content.start, (content.end - content.start).min(MAX_SECTION) as usize);
            let bytes = bytes.unwrap_or_default();
            let mut section = Section { rest: &bytes, end: (content.start - module.start) as u32 + bytes.len() as u32 };
            let _ = if is_names { section.function_names(&mut names) } else { section.exports(&mut exports) };
        }
        start = content.end;
    }
    names.extend(exports);
    names.truncate(MAX_NAMES);
    names.sort_by_key(|(index, _)| *index);
    names
}

/// The id and the content of the first section at these addresses.
fn section(memory: Memory<'_>, rest: Range<u64>) -> Option<(u8, Range<u64>)> {
    let head = memory.bytes(rest.start, rest.end.checked_sub(rest.start)?.min(6) as usize)?;
    let (&id, mut after) = head.split_first()?;
    let size = unsigned(&mut after)?;
    let start = rest.start + (head.len() - after.len()) as u64;
    Some((id, start..start.checked_add(size).filter(|&end| end <= rest.end)?))
}

struct Section<'a> {
    rest: &'a [u8],
    /// The offset in the module at which `rest` ends.
    end: u32,
}

impl Section<'_> {
    fn number(&mut self) -> Option<u32> {
        unsigned(&mut self.rest)?.try_into().ok()
    }

    /// Passes a length and so many bytes.
    fn vector(&mut self) -> Option<Range<u32>> {
        let length = self.number()?;
        self.rest.split_off(..length as usize)?;
        let end = self.end - self.rest.len() as u32;
        Some(end - length..end)
    }

    fn exports(&mut self, found: &mut Vec<Name>) -> Option<()> {
        for _ in 0..self.number()?.min(MAX_NAMES as u32) {
            let (name, &kind, index) = (self.vector()?, self.rest.split_off_first()?, self.number()?);
            found.extend((kind == EXPORTED_FUNCTION).then_some((index, name)));
        }
        Some(())
    }

    fn function_names(&mut self, found: &mut Vec<Name>) -> Option<()> {
        self.vector()?;
        while *self.rest.split_off_first()? != FUNCTION_NAMES {
            self.vector()?;
        }
        self.number()?;
        for _ in 0..self.number()?.min(MAX_NAMES as u32) {
            found.push((self.number()?, self.vector()?));
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jit::image::Image;

    #[test]
    fn the_name_section_counts_for_more_than_an_export() {
        let exports = b"\x07\x0d\x03\x01a\0\x02\x01m\x02\0\x01b\0\x01";
        let image =
            Image { bytes: [MAGIC, exports, b"\0\x0f\x04name\0\x02\x01x\x01\x04\x01\x02\x01c"].concat(), now: 0 };
        let names = read(Memory::of(&image), &(0..image.bytes.len() as u64));
        let names: Vec<_> = names.into_iter().map(|(index, at)| (index, image.bytes[at.start as usize])).collect();
        assert_eq!(names, [(1, b'b'), (2, b'c'), (2, b'a')]);
    }
}
