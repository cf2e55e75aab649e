//! Source lines and inlined functions, from blazesym.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, ensure};
use blazesym::helper::ElfResolver;
use blazesym::symbolize::{CodeInfo, FindSymOpts, Symbolize};

use super::inflate::{Content, Image};
use super::library::Files;
use super::sandbox;
use super::split::Units;
use crate::binary::headers::Headers;
use crate::model::ElfAddress;
use crate::symbolize::protocol::Request;

/// The path under which blazesym finds the file. It looks for a package beside it.
const MAIN: &str = "/given/main";
const PACKAGE: &str = "/given/main.dwp";
/// Up to this size DWARF is copied even if it could be mapped, so that it can be kept.
const ALWAYS_COPIED: u64 = 1 << 20;

/// One function at an address.
#[derive(Default)]
pub struct SourceLine<'a> {
    /// Mangled, or empty.
    pub function: &'a str,
    /// Its source file.
    pub file: Option<String>,
    /// The line, or 0.
    pub line: u32,
}

/// A binary's DWARF.
pub struct Dwarf {
    resolver: ElfResolver,
    memory: Memory,
    /// If the DWARF is split and has no package: the file of the skeletons, and the units that were gathered.
    split: Option<(File, Units)>,
}

struct Memory {
    room: u64,
    copied: u64,
    maps_files: bool,
}

impl Dwarf {
    /// Returns nothing if there is none. Copies may take `room` bytes, and `copied` is told what they do take.
    pub fn open(files: &Files, room: u64, copied: impl Fn(u64)) -> anyhow::Result<Option<Self>> {
        let source = files.debug.unwrap_or(files.binary);
        let Some(headers) = Headers::read(source).ok().filter(Headers::has_dwarf) else { return Ok(None) };
        let mut memory = Memory { room, copied: 0, maps_files: false };
        let main = memory.prepare(source)?;
        let supplement = files.supplement.map(|file| memory.prepare(file)).transpose()?;
        let package = files.package.map(|file| memory.prepare(file)).transpose()?;
        copied(memory.copied);

        let link = headers.supplement_link(source).map(|(path, _)| path).unwrap_or_default();
        let mut offers = vec![(MAIN.as_bytes(), &main)];
        offers.extend(package.as_ref().map(|file| (PACKAGE.as_bytes(), file)));
        offers.extend(link.file_name().map(OsStrExt::as_bytes).zip(supplement.as_ref()));
        let resolver = resolver(&offers)?;
        let units = package.is_none().then(|| Units::find(source, &headers)).flatten();
        Ok(Some(Self { resolver, memory, split: units.map(|units| (main, units)) }))
    }

    /// The bytes that lie outside the heap.
    pub fn copied_bytes(&self) -> u64 {
        self.memory.copied + self.split.as_ref().map_or(0, |(_, units)| units.size())
    }

    /// Whether it keeps a target's file in use.
    pub fn maps_files(&self) -> bool {
        self.memory.maps_files
    }

    /// Takes in the `.dwo` files that came with a request, and returns the paths of further ones that it needs.
    pub fn complete(&mut self, given: &[File], request: &Request) -> Vec<String> {
        let Some((main, units)) = &mut self.split else { return Vec::new() };
        given.iter().for_each(|file| units.add(file));
        let wanted = if request.may_ask { units.wanted(&request.addresses) } else { Vec::new() };
        if wanted.is_empty()
            && let Some(package) = units.new_package()
            && let Ok(resolver) = resolver(&[(MAIN.as_bytes(), main), (PACKAGE.as_bytes(), &package)])
        {
            self.resolver = resolver;
        }
        wanted
    }

    /// The function at `address`, and then those inlined into it.
    pub fn lines(&self, address: ElfAddress) -> Vec<SourceLine<'_>> {
        let Ok(Ok(symbol)) = self.resolver.find_sym(address.0, &FindSymOpts::CodeInfoAndInlined) else {
            return Vec::new();
        };
        let function = match symbol.size {
            // Linkers move the DWARF of a function that they discard to address 0.
            Some(_) if symbol.addr == 0 => return Vec::new(),
            Some(_) => symbol.name,
            // From blazesym's look at the symbol table, which stretches a symbol without a size over any distance.
            None if symbol.code_info.is_none() => "",
            None => symbol.name,
        };
        let inlined = symbol.inlined.iter().filter_map(|inlined| match inlined.name {
            std::borrow::Cow::Borrowed(name) => Some(source_line(name, inlined.code_info.as_ref())),
            std::borrow::Cow::Owned(_) => None,
        });
        [source_line(function, symbol.code_info.as_deref())].into_iter().chain(inlined).collect()
    }
}

impl Memory {
    /// The file for blazesym to map: a copy, or `file` itself.
    fn prepare(&mut self, file: &File) -> anyhow::Result<File> {
        let headers = Headers::read(file)?;
        let sections = Content::all_needed(file, &headers)?;
        let size = sections.iter().fold(0, |sum, section| section.size.saturating_add(sum));
        if size > ALWAYS_COPIED && !sections.iter().any(Content::is_compressed) {
            self.maps_files = true;
            return Ok(rustix::io::dup(file)?.into());
        }
        ensure!(
            size <= self.room.saturating_sub(self.copied),
            "its DWARF inflates to {} MiB, which is too much for the memory limit of the symbolizer",
            size >> 20
        );
        self.copied += size;
        let mut image = Image::new()?;
        for section in &sections {
            image.add(&section.name, section.reader()?).with_context(|| format!("cannot read {}", section.name))?;
        }
        Ok(image.finish()?)
    }
}

fn resolver(offers: &[(&[u8], &File)]) -> anyhow::Result<ElfResolver> {
    let opened = sandbox::offering(offers, || ElfResolver::open_with_debug_dirs(MAIN, [""; 0]));
    opened.context("its DWARF is damaged")
}

fn source_line<'a>(function: &'a str, code: Option<&CodeInfo>) -> SourceLine<'a> {
    let file = code.map(|code| code.dir.as_deref().unwrap_or(Path::new("")).join(&code.file));
    let file = file.map(|path| path.to_string_lossy().into_owned());
    SourceLine { function, file, line: code.and_then(|code| code.line).unwrap_or(0) }
}
