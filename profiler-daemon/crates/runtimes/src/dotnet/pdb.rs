//! Portable PDBs, which map offsets in a method's IL to lines. One lies beside its assembly, or is embedded in it.
//!
//! `symbolic-ppdb` needs the whole file in memory, and gives lines only once it has converted all methods into a cache.

use std::io::Read;

use flate2::read::DeflateDecoder;
use object::pe::IMAGE_DEBUG_TYPE_CODEVIEW;
use profiler_binary::ReadAt;

use super::bytes::Bytes;
use super::metadata::{Metadata, compressed};
use super::pe::DebugEntry;
use super::schema::{DOCUMENT, METHOD_DEBUG_INFORMATION};
use crate::plugin::ProcessReader;

const EMBEDDED: u32 = 17;
/// An embedded PDB is held in memory. That of 100,000 lines takes about 1 MiB.
const MAX_EMBEDDED: u64 = 2 << 20;
const MAX_PATH: usize = 1024;

pub enum Pdb {
    /// It is opened for each method, and must have this ID each time.
    File {
        path: String,
        id: [u8; 16],
    },
    Embedded(Vec<u8>),
}

/// A method's statements.
pub struct Source {
    pub file: String,
    /// Where each starts in the IL, and its line. That is 0 if it is in another file.
    pub statements: Vec<(u64, u32)>,
}

impl Pdb {
    /// The PDB that an assembly's debug directory names, if it is there.
    pub fn find(process: &dyn ProcessReader, entries: &[DebugEntry], assembly: Option<&str>) -> Option<Self> {
        let memory = Bytes(process.memory()?);
        let entry = |kind| entries.iter().find(|entry| entry.kind == kind);
        if let Some(entry) = entry(EMBEDDED).filter(|entry| entry.size <= MAX_EMBEDDED) {
            let (deflated, mut bytes) = (memory.vec(entry.address, entry.size)?, Vec::new());
            let size = memory.u32(entry.address, 4).filter(|&size| size <= MAX_EMBEDDED)?;
            bytes.reserve_exact(size as usize);
            DeflateDecoder::new(deflated.get(8..)?).take(size).read_to_end(&mut bytes).ok()?;
            return Some(Self::Embedded(bytes));
        }
        let record = entry(IMAGE_DEBUG_TYPE_CODEVIEW)?.address;
        let (built_as, (directory, _)) = (memory.utf8(record + 24)?, assembly?.rsplit_once('/')?);
        let path = format!("{directory}/{}", built_as.rsplit(['/', '\\']).next()?);
        process.open(&path)?;
        Some(Self::File { path, id: memory.array(record, 4)? })
    }

    pub fn size(&self) -> usize {
        match self {
            Self::File { path, .. } => path.len(),
            Self::Embedded(bytes) => bytes.len(),
        }
    }

    pub fn source(&self, process: &dyn ProcessReader, method: u64) -> Option<Source> {
        match self {
            Self::File { path, id } => source(&*process.open(path)?.content, Some(*id), method),
            Self::Embedded(bytes) => source(bytes, None, method),
        }
    }
}

pub fn source(pdb: &dyn ReadAt, id: Option<[u8; 16]>, method: u64) -> Option<Source> {
    let pdb = Bytes(pdb);
    let metadata = Metadata::read(pdb, 0)?;
    pdb.array(metadata.pdb_id?, 0).filter(|own| id.is_none_or(|id| id == *own))?;
    let [document, points, ..] = metadata.row(pdb, METHOD_DEBUG_INFORMATION, method)?;
    let (document, statements) = statements(&metadata.blob(pdb, points)?, document)?;
    // A path is a separator, and the blobs of its parts.
    let name = metadata.blob(pdb, metadata.row(pdb, DOCUMENT, document)?[0])?;
    let ((separator, mut parts), mut path) = (name.split_first()?, Vec::new());
    while let Some((part, _)) = compressed(&mut parts).filter(|_| name.len().max(path.len()) < MAX_PATH) {
        path.extend(metadata.blob(pdb, part)?);
        path.extend(Some(*separator).filter(|&separator| separator != 0 && !parts.is_empty()));
    }
    Some(Source {
        file: String::from_utf8(path).ok().filter(|it| parts.is_empty() && it.len() < MAX_PATH)?,
        statements,
    })
}

/// Decodes sequence points. It gives the method's first document, which is among them if `document` is 0.
fn statements(mut bytes: &[u8], document: u64) -> Option<(u64, Vec<(u64, u32)>)> {
    let unsigned = |bytes: &mut &[u8]| Some(compressed(bytes)?.0);
    let _signature = unsigned(&mut bytes)?;
    let first = if document == 0 { unsigned(&mut bytes)? } else { document };
    let (mut document, mut offset, mut line, mut statements) = (first, None, None::<u64>, Vec::new());
    while let Some(step) = unsigned(&mut bytes) {
        if step == 0 && offset.is_some() {
            document = unsigned(&mut bytes)?;
            continue;
        }
        let at = *offset.insert(offset.unwrap_or(0) + step);
        // A point that spans no lines and no columns is hidden.
        if (unsigned(&mut bytes)?, unsigned(&mut bytes)?) == (0, 0) {
            continue;
        }
        // All but the first have a difference, with its sign in the lowest bit.
        let ((value, bits), _column) = (compressed(&mut bytes)?, unsigned(&mut bytes)?);
        let own = line.map_or(Some(value), |line| (line + (value >> 1)).checked_sub((value & 1) << (bits - 1)))?;
        line = Some(own);
        statements.push((at, if document == first { own.try_into().ok()? } else { 0 }));
    }
    Some((first, statements))
}
