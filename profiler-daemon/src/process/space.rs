//! A process's executable memory at one moment.

use std::collections::BTreeMap;
use std::ops::Range;

use super::mapping::Mapping;

/// Four times the kernel's default limit on all of a process's mappings. Unmapping is never reported, so a process
/// that keeps mapping code at new addresses gets here, and then its mappings are read afresh.
const MAX_MAPPINGS: usize = 1 << 18;

/// Mappings that do not overlap. A sample that has to wait keeps the space of its own time, and a change copies it.
#[derive(Clone, Default)]
pub struct Space {
    mappings: BTreeMap<u64, Mapping>,
}

impl Space {
    /// The mapping that holds `address`.
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        self.mappings.range(..=address).next_back().map(|(_, mapping)| mapping).filter(|mapping| address < mapping.end)
    }

    /// All mappings, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.values()
    }

    /// The mappings that share addresses with `range`, highest first.
    pub(super) fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Mapping> {
        let below_end = self.mappings.range(..range.end).rev().map(|(_, mapping)| mapping);
        below_end.take_while(move |mapping| mapping.end > range.start)
    }

    pub(super) fn is_overgrown(&self) -> bool {
        self.mappings.len() > MAX_MAPPINGS
    }

    /// Adds a mapping in place of whatever was there.
    pub(super) fn insert(&mut self, mut new: Mapping) {
        if new.start >= new.end {
            return;
        }
        while let Some(start) = self.last_start_in(new.start..new.end) {
            let Some(old) = self.mappings.remove(&start) else { break };
            if old.end > new.end {
                self.mappings.insert(new.end, Mapping { start: new.end, ..old.clone() });
            }
            if old.start < new.start {
                self.mappings.insert(old.start, Mapping { end: new.start, ..old });
            }
        }
        // A JIT changes the protection of page after page, and all that matters is that they are generated code.
        if new.file.is_none() {
            let plain = |space: &Self, address| {
                space.find(address).filter(|old| old.file.is_none()).map(|old| (old.start, old.end))
            };
            if let Some((start, end)) = plain(self, new.end) {
                self.mappings.remove(&start);
                new.end = end;
            }
            new.start = plain(self, new.start.wrapping_sub(1)).map_or(new.start, |(start, _)| start);
        }
        self.mappings.insert(new.start, new);
    }

    fn last_start_in(&self, range: Range<u64>) -> Option<u64> {
        self.overlapping(range).next().map(|mapping| mapping.start)
    }

    /// Adds the parts of a mapping where nothing is known yet.
    pub(super) fn fill(&mut self, new: &Mapping) {
        let known: Vec<_> = self.overlapping(new.start..new.end).map(|old| (old.start, old.end)).collect();
        let mut end = new.end;
        for (known_start, known_end) in known {
            self.insert(Mapping { start: known_end, end, ..new.clone() });
            end = known_start;
        }
        self.insert(Mapping { end, ..new.clone() });
    }

    /// Drops the mappings that were known at `time`.
    pub(super) fn forget_until(&mut self, time: u64) {
        self.mappings.retain(|_, mapping| mapping.since > time);
    }
}

#[cfg(test)]
impl Space {
    /// What `/proc` shows of a process now.
    pub fn of_process(pid: u32) -> Self {
        let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap();
        let mut space = Self::default();
        for (code, anchor) in super::survey::executable_mappings(&maps[..]) {
            let file = super::MappedFile::of(&code).map(Into::into);
            space.insert(Mapping::new(code.start..code.end, u64::MAX, file, anchor));
        }
        space
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::capture::{FileKey, MappedCode};
    use crate::model::FileOffset;
    use crate::process::mapping::{Anchor, MappedFile};

    fn mapping(start: u64, end: u64, inode: u64) -> Mapping {
        let file = FileKey { inode, ..FileKey::default() };
        let file = MappedFile::of(&MappedCode { start, end, offset: 0, file, path: (*b"/x").into() }).map(Arc::new);
        Mapping::new(start..end, 0, file, Anchor { address: start, offset: FileOffset(0), is_code: true })
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]
        #[test]
        fn agrees_with_a_table_of_single_addresses(steps in prop::collection::vec((0..40u64, 0..12u64, 0..3u64, any::<bool>()), 1..12)) {
            let (mut space, mut table) = (Space::default(), [None; 52]);
            for (start, length, inode, replace) in steps {
                let new = mapping(start, start + length, inode);
                if replace { space.insert(new) } else { space.fill(&new) }
                for address in start..start + length {
                    let slot = &mut table[address as usize];
                    if replace || slot.is_none() {
                        *slot = Some((inode != 0).then_some((inode, address - start)));
                    }
                }
            }
            for (address, expected) in (0..).zip(table) {
                let found = space.find(address).map(|it| it.file.as_ref().map(|file| (file.key.inode, it.offset_of(address).0)));
                prop_assert_eq!(found, expected);
            }
        }
    }
}
