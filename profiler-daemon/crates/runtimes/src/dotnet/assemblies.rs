//! Names a method from its assembly's metadata, which is read where the process has it.

use std::sync::{Arc, OnceLock};

use profiler_model::{FrameKind, Line, Location};
use profiler_support::cache::Cache;

use super::body::Body;
use super::bytes::Bytes;
use super::layout::Layout;
use super::metadata::Metadata;
use super::method::Method;
use super::pdb::Pdb;
use super::pe::Pe;
use super::{bounds, names};
use crate::jit::account::{Account, Charge};
use crate::jit::lines;
use crate::plugin::ProcessReader;

/// Large applications have several hundred.
const MAX_ASSEMBLIES: usize = 2048;

struct Assembly {
    image: Pe,
    metadata: Metadata,
    pdb: OnceLock<Option<(Pdb, Charge)>>,
    _charge: Charge,
}

/// A method's name, and what is needed to find its lines.
pub struct Named {
    pub function: String,
    declared: Option<(Arc<Assembly>, u64, u64)>,
}

/// A method's frames.
pub struct Frames {
    entry: Arc<Location>,
    /// Each line, after the offset in the code at which it starts.
    lines: Box<[(u32, u32)]>,
}

/// The assemblies of lasting code, by the addresses of their `Module`s.
pub struct Assemblies(Cache<u64, Arc<Assembly>>);

impl Default for Assemblies {
    fn default() -> Self {
        Self(Cache::new("dotnet-assemblies", MAX_ASSEMBLIES))
    }
}

impl Assemblies {
    pub fn age(&mut self) {
        self.0.age();
    }

    /// A module whose code does not last may be unloaded, and so is not kept.
    pub fn name(
        &mut self,
        layout: &Layout,
        memory: Bytes<'_>,
        method: u64,
        lasts: bool,
        account: &Account,
    ) -> Option<Named> {
        let named = match Method::read(layout, memory, method)? {
            Method::Dynamic(function) => Named { function, declared: None },
            Method::Declared { module, type_row, row } => {
                let assembly = self.0.get(&module).or_else(|| {
                    let (image, root) = Pe::read(memory, memory.follow(module, &layout.module_base)?)?;
                    let (metadata, _charge) =
                        (Metadata::read(memory, root)?, account.charge(2 * size_of::<Assembly>()));
                    Some(Arc::new(Assembly { image, metadata, pdb: OnceLock::new(), _charge }))
                })?;
                let function = names::function(&assembly.metadata.declaration(memory, type_row, row)?);
                if lasts {
                    self.0.insert(module, assembly.clone());
                }
                Named { function, declared: Some((assembly, module, row)) }
            }
        };
        Some(named).filter(|named| !named.function.is_empty())
    }
}

impl Named {
    /// It is `None` unless a PDB has the method.
    fn frames_with_lines(
        &self,
        layout: &Layout,
        process: &dyn ProcessReader,
        body: &Body,
        account: &Account,
    ) -> Option<Frames> {
        let ((assembly, module, row), memory) = (self.declared.as_ref()?, Bytes(process.memory()?));
        let pdb = assembly.pdb.get_or_init(|| {
            let path = memory.follow(*module, &layout.module_path).and_then(|path| memory.utf16(path));
            let pdb = Pdb::find(process, &assembly.image.debug_entries(memory)?, path.as_deref())?;
            let charge = account.charge(pdb.size());
            Some((pdb, charge))
        });
        let source = pdb.as_ref()?.0.source(process, *row)?;
        let line_at = |il| source.statements[..source.statements.partition_point(|(at, _)| *at <= il)].last();
        let bounds = layout.version.and_then(|version| bounds::read(memory, body.debug_info, version));
        let lines = bounds.into_iter().flatten().filter_map(|it| Some((it.native.try_into().ok()?, line_at(it.il)?.1)));
        let mut lines: Vec<_> = lines.collect();
        lines.dedup_by_key(|(_, line)| *line);
        let (file, start_line) = (Some(source.file.into()), source.statements.first()?.1);
        Some(Frames { entry: frame(Line { file, start_line, ..Line::bare(&*self.function) }), lines: lines.into() })
    }

    pub fn frames(&self, layout: &Layout, process: &dyn ProcessReader, body: &Body, account: &Account) -> Frames {
        let bare = || Frames { entry: frame(Line::bare(&*self.function)), lines: Box::default() };
        self.frames_with_lines(layout, process, body, account).unwrap_or_else(bare)
    }
}

fn frame(line: Line) -> Arc<Location> {
    lines::frame(FrameKind::DotNet, line)
}

impl Frames {
    pub fn function(&self) -> &str {
        &self.entry.lines[0].function
    }

    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        self.function().len() + self.entry.lines[0].file.as_deref().map_or(0, str::len) + size_of_val(&*self.lines)
    }

    /// The frame at an offset in the method's code. The prologue has the first line.
    pub fn at(&self, offset: u64) -> Arc<Location> {
        let (own, lines) = (&self.entry.lines[0], &self.lines);
        if lines.is_empty() {
            return self.entry.clone();
        }
        let before = &lines[..lines.partition_point(|(start, _)| u64::from(*start) <= offset)];
        frame(Line { line: before.last().map_or(own.start_line, |(_, line)| *line), ..own.clone() })
    }
}
