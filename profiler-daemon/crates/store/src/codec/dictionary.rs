//! A dictionary: the locations and strings that many windows share, numbered in the order of their first use.
//!
//! It is stored in chunks, so that a query reads only those that it needs, and damage costs only a chunk's names.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use profiler_model::{Line, Location, Module};

use super::blob::{self, MALFORMED};
use super::{proto, varints};
use crate::error::Result;

/// The entries in a full chunk.
const CHUNK: u32 = 256;

/// One of a dictionary's two lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum List {
    Locations,
    Strings,
}

/// How many entries each list has.
#[derive(Clone, Copy, Debug, Default)]
pub struct DictionarySize {
    pub locations: u32,
    pub strings: u32,
}

impl DictionarySize {
    /// The chunks that hold them.
    pub fn chunks(self) -> impl Iterator<Item = (List, u32)> {
        let of = |list, entries: u32| (0..entries.div_ceil(CHUNK)).map(move |chunk| (list, chunk));
        of(List::Locations, self.locations).chain(of(List::Strings, self.strings))
    }
}

/// Numbers the entries of one list. It knows them by 64 bits of a randomly keyed hash, and so keeps no name alive.
#[derive(Default)]
struct ListWriter {
    numbers: HashMap<u64, u32>,
    hasher: RandomState,
    /// The entries of each chunk that is not yet stored full, and how many entries are stored.
    open: Vec<Vec<u8>>,
    stored: u32,
}

impl ListWriter {
    fn len(&self) -> u32 {
        self.numbers.len() as u32
    }

    fn number(&mut self, key: impl Hash, encode: impl FnOnce(&mut Vec<u8>)) -> u32 {
        let next = self.len();
        *self.numbers.entry(self.hasher.hash_one(key)).or_insert_with(|| {
            let position = (next / CHUNK - self.stored / CHUNK) as usize;
            self.open.resize_with(position + 1, Vec::new);
            encode(&mut self.open[position]);
            next
        })
    }

    fn take_changed(&mut self) -> Vec<(u32, Vec<u8>)> {
        if self.stored == self.len() {
            return Vec::new();
        }
        let first = self.stored / CHUNK;
        let chunks = self.open.iter().map(|entries| blob::encode(&proto::Chunk { entries: entries.clone() }));
        let chunks = (first..).zip(chunks).collect();
        self.stored = self.len();
        self.open.drain(..(self.stored / CHUNK - first) as usize);
        chunks
    }
}

#[derive(Default)]
pub struct DictionaryWriter {
    locations: ListWriter,
    strings: ListWriter,
}

impl DictionaryWriter {
    pub fn size(&self) -> DictionarySize {
        DictionarySize { locations: self.locations.len(), strings: self.strings.len() }
    }

    pub fn number(&mut self, location: &Location) -> u32 {
        let Location { kind, module, offset, lines } = location;
        let mut string = |text: Option<&str>| {
            let encode = |text: &str, entries: &mut Vec<u8>| {
                varints::push(entries, text.len() as u64);
                entries.extend(text.as_bytes());
            };
            text.map_or(0, |text| u64::from(self.strings.number(text, |entries| encode(text, entries))) + 1)
        };
        self.locations.number((kind, module, offset, lines), |entries| {
            let language = string(kind.language());
            let path = string(module.as_ref().map(|module| module.path.as_str()));
            let build_id = string(module.as_ref().map(|module| module.build_id.as_str()));
            let kind = proto::code(&proto::KINDS, *kind).into();
            varints::push_all(entries, [kind, language, path, build_id, *offset, lines.len() as u64]);
            for Line { function, file, line, start_line, symbol } in lines {
                let [function, file, symbol] = [Some(&**function), file.as_deref(), symbol.as_deref()].map(&mut string);
                varints::push_all(entries, [function, file, (*line).into(), (*start_line).into(), symbol]);
            }
        })
    }

    /// The chunks that are new or have grown, each with its number. If they are not stored, the writer must be dropped.
    pub fn take_changed(&mut self) -> impl Iterator<Item = (List, u32, Vec<u8>)> + use<> {
        let of = |list, chunks: Vec<_>| chunks.into_iter().map(move |(number, body)| (list, number, body));
        of(List::Locations, self.locations.take_changed()).chain(of(List::Strings, self.strings.take_changed()))
    }
}

/// Gives a chunk's body, if there is such a chunk.
pub trait Fetch: Fn(List, u32) -> Result<Option<Vec<u8>>> {}
impl<F: Fn(List, u32) -> Result<Option<Vec<u8>>>> Fetch for F {}

/// A chunk whose entries are built when they are first asked for.
struct Chunk<T> {
    entries: Vec<u8>,
    /// Where each entry begins, and what it is.
    slots: Vec<(usize, Option<T>)>,
}

impl<T> Chunk<T> {
    /// `skip` takes one entry off the column. A chunk that does not exist has no entries.
    fn new(body: Option<Vec<u8>>, skip: impl Fn(&mut &[u8]) -> Option<()>) -> Result<Self> {
        let proto::Chunk { entries } = blob::decode(&body.unwrap_or_default())?;
        let (mut rest, mut slots) = (&entries[..], Vec::new());
        while !rest.is_empty() && slots.len() < CHUNK as usize {
            slots.push((entries.len() - rest.len(), None));
            skip(&mut rest).ok_or(MALFORMED)?;
        }
        Ok(Self { entries, slots })
    }
}

fn pop_string<'a>(column: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = varints::pop(column)?;
    column.split_off(..length as usize)
}

fn skip_location(column: &mut &[u8]) -> Option<()> {
    let [kind, _, _, _, _, lines] = varints::pop_all(column)?;
    proto::KINDS.get(kind as usize).filter(|_| lines > 0)?;
    (0..lines).try_for_each(|_| varints::pop_all::<5>(column).map(drop))
}

#[derive(Default)]
pub struct DictionaryReader {
    locations: HashMap<u32, Chunk<Arc<Location>>>,
    strings: StringReader,
}

#[derive(Default)]
struct StringReader {
    chunks: HashMap<u32, Chunk<Arc<str>>>,
    modules: HashMap<(u64, u64), Arc<Module>>,
}

impl DictionaryReader {
    /// It is `None` if the location or one of its strings is in a chunk that does not exist.
    pub fn location(&mut self, number: u32, fetch: &impl Fetch) -> Result<Option<Arc<Location>>> {
        let chunk =
            load(&mut self.locations, number / CHUNK, |at| Chunk::new(fetch(List::Locations, at)?, skip_location))?;
        let Some((start, built)) = chunk.slots.get_mut((number % CHUNK) as usize) else { return Ok(None) };
        if built.is_none() {
            *built = self.strings.build(&chunk.entries[*start..], fetch)?.map(Arc::new);
        }
        Ok(built.clone())
    }
}

fn load<T>(chunks: &mut HashMap<u32, T>, number: u32, read: impl FnOnce(u32) -> Result<T>) -> Result<&mut T> {
    Ok(match chunks.entry(number) {
        std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
        std::collections::hash_map::Entry::Vacant(slot) => slot.insert(read(number)?),
    })
}

impl StringReader {
    /// It is `None` for 0, and for a string that is lost.
    fn get(&mut self, number: u64, fetch: &impl Fetch) -> Result<Option<Arc<str>>> {
        let Some(number) = (number as u32).checked_sub(1) else { return Ok(None) };
        let read = |at| Chunk::new(fetch(List::Strings, at)?, |column| pop_string(column).map(drop));
        let chunk = load(&mut self.chunks, number / CHUNK, read)?;
        let Some((start, built)) = chunk.slots.get_mut((number % CHUNK) as usize) else { return Ok(None) };
        let text = || String::from_utf8_lossy(pop_string(&mut &chunk.entries[*start..]).unwrap_or_default()).into();
        Ok(Some(built.get_or_insert_with(text).clone()))
    }

    /// Builds the location at the start of `column`, which [`skip_location`] has passed. It needs its functions' names,
    /// and does without any other string that is lost.
    fn build(&mut self, mut column: &[u8], fetch: &impl Fetch) -> Result<Option<Location>> {
        let [kind, _, path, build_id, offset, count] = varints::pop_all(&mut column).ok_or(MALFORMED)?;
        let mut module = self.modules.get(&(path, build_id)).cloned();
        if module.is_none()
            && let (Some(its_path), Some(its_id)) = (self.get(path, fetch)?, self.get(build_id, fetch)?)
        {
            let new = Arc::new(Module { path: its_path.to_string(), build_id: its_id.to_string() });
            module = Some(self.modules.entry((path, build_id)).or_insert(new).clone());
        }
        let mut lines = Vec::with_capacity(count as usize);
        for _ in 0..count {
            let [function, file, line, start_line, symbol] = varints::pop_all(&mut column).ok_or(MALFORMED)?;
            let Some(function) = self.get(function, fetch)? else { return Ok(None) };
            let (file, symbol) = (self.get(file, fetch)?, self.get(symbol, fetch)?);
            lines.push(Line { function, file, line: line as u32, start_line: start_line as u32, symbol });
        }
        Ok(Some(Location { kind: proto::KINDS[kind as usize], module, offset, lines }))
    }
}
