//! DWARF of which dwz has moved parts to a shared file, as in most distributions' debug packages. blazesym doesn't
//! follow references into that file, where the names of inlined functions are, so addr2line reads these.

use std::fs::File;
use std::io::Read;
use std::rc::Rc;

use gimli::{EndianRcSlice, LittleEndian, Reader};

use super::dwarf::SourceLine;
use super::inflate::Content;
use crate::binary::headers::Headers;
use crate::model::ElfAddress;

type Bytes = EndianRcSlice<LittleEndian>;

/// A file's DWARF and its supplement's, on the heap.
pub struct Supplemented(addr2line::Context<Bytes>);

impl Supplemented {
    /// Fails before it reads anything if the two inflate to more than `room`.
    pub fn read(main: &File, supplement: &File, room: u64) -> anyhow::Result<Self> {
        let main = Content::all_needed(main, &Headers::read(main)?)?;
        let supplement = Content::all_needed(supplement, &Headers::read(supplement)?)?;
        Content::fit(main.iter().chain(&supplement), room)?;
        let mut dwarf = gimli::Dwarf::load(|id| load(&main, id))?;
        dwarf.load_sup(|id| load(&supplement, id))?;
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        Ok(Self(addr2line::Context::from_dwarf(dwarf)?))
    }

    /// The function at `address`, and then those inlined into it.
    pub fn lines(&self, address: ElfAddress) -> Vec<SourceLine<'_>> {
        let Ok(mut frames) = self.0.find_frames(address.0).skip_all_loads() else { return Vec::new() };
        let lines = std::iter::from_fn(|| frames.next().ok()?).map(|frame| SourceLine {
            function: frame
                .function
                .and_then(|it| Some(it.name.to_string().ok()?.into_owned().into()))
                .unwrap_or_default(),
            file: frame.location.as_ref().and_then(|it| it.file).map(str::to_owned),
            line: frame.location.and_then(|it| it.line).unwrap_or(0),
        });
        let mut lines: Vec<_> = lines.collect();
        lines.reverse();
        lines
    }
}

fn load(sections: &[Content], id: gimli::SectionId) -> std::io::Result<Bytes> {
    let content = sections.iter().find(|content| content.name == id.name());
    let mut bytes: Rc<[u8]> = std::iter::repeat_n(0, content.map_or(0, |content| content.size as usize)).collect();
    if let (Some(content), Some(bytes)) = (content, Rc::get_mut(&mut bytes)) {
        content.reader()?.read_exact(bytes)?;
    }
    Ok(Bytes::new(bytes, LittleEndian))
}
