//! Names the vDSO's code. It is stripped, and an entry point is often just a jump to a body without a symbol.

use std::ops::Range;

use profiler_binary::ReadAt;
use profiler_binary::headers::{Headers, read_bytes};
use profiler_model::ElfAddress;

use super::arch::{VDSO_PREFIX, branch_targets};
use super::functions;
use super::table::Table;

/// An entry point of at most this many bytes only arranges arguments and passes them on.
const MAX_WRAPPER: u64 = 64;

/// Ranges of code, each with its entry point's name.
#[derive(Default)]
pub struct EntryPoints(Vec<(Range<u64>, String)>);

impl EntryPoints {
    /// Follows each entry point.
    pub fn find(file: &(impl ReadAt + ?Sized), headers: &Headers) -> Self {
        let Some(table) = Table::dynamic(file, headers) else { return Self::default() };
        let (mut entries, mut bodies) = (Vec::new(), Vec::new());
        table.for_each(file, |symbol| {
            // Each may have a second name, which is that of the libc function that calls it.
            let Some(name) = table.name(file, symbol.name).filter(|name| name.starts_with(VDSO_PREFIX)) else { return };
            let entry = symbol.address..symbol.address.saturating_add(symbol.size);
            bodies.extend(body_of(file, headers, &entry).map(|body| (body, name.clone())));
            entries.push((entry, name));
        });
        let is_its_own = |(body, _): &&(Range<u64>, String)| bodies.iter().filter(|it| it.0 == *body).count() == 1;
        entries.extend(bodies.iter().filter(is_its_own).cloned());
        Self(entries)
    }

    /// The entry point that leads to `address`.
    pub fn name(&self, address: ElfAddress) -> Option<String> {
        self.0.iter().find(|(range, _)| range.contains(&address.0)).map(|(_, name)| name.clone())
    }
}

fn body_of(file: &(impl ReadAt + ?Sized), headers: &Headers, entry: &Range<u64>) -> Option<Range<u64>> {
    let offset = headers.offset_of(ElfAddress(entry.start))?;
    let code = read_bytes(file, offset, entry.end - entry.start, MAX_WRAPPER).ok()?;
    let target = branch_targets(&code, entry.start, headers.is_64).find(|target| !entry.contains(target))?;
    functions::last_before(file, headers, ElfAddress(target)).filter(|body| body.start == target)
}
