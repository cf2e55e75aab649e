//! The compact rules of interrupted addresses. A thread can be interrupted at any instruction, so new addresses would
//! keep coming for hours. So the first one in a function loads all the rows of its FDE for the code around it.

use std::ops::Range;

use parking_lot::Mutex;
use profiler_binary::Fde;
use profiler_support::cache::Cache;

use crate::arch::Arch;
use crate::compact::CompactRule;
use crate::dwarf;
use crate::instructions::Text;

/// Rows are learned and kept by blocks of this many bytes of code.
const BLOCK: u64 = 1024;
/// A block takes some 500 bytes, and with its most rows 2.5 KiB.
const MAX_BLOCKS: usize = 8 * 1024;
const MAX_ROWS: usize = 128;

/// Addresses within a block, and their compact rule.
type Row = (Range<u16>, CompactRule);

/// By [`profiler_binary::Binary::id`] and the number of the block. A block's rows are in the order of their addresses.
pub struct LeafRuleCache(Mutex<Cache<(u64, u64), Vec<Row>>>);

impl Default for LeafRuleCache {
    fn default() -> Self {
        Self(Mutex::new(Cache::new("unwind-leaves", MAX_BLOCKS)))
    }
}

impl LeafRuleCache {
    /// The compact rule at one of a binary's own addresses, if it has been learned.
    pub fn get(&self, binary: u64, address: u64) -> Option<CompactRule> {
        let (mut blocks, within) = (self.0.lock(), (address % BLOCK) as u16);
        let rows = blocks.get_mut(&(binary, address / BLOCK))?;
        let (addresses, compact) = rows.get(rows.partition_point(|(addresses, _)| addresses.end <= within))?;
        addresses.contains(&within).then_some(*compact)
    }

    /// Learns what `entry` says of the block that holds `address`.
    pub fn learn(&self, arch: &Arch, binary: u64, text: &dyn Text, entry: &Fde, address: u64) {
        let (block, mut found) = (address / BLOCK * BLOCK, Vec::<Row>::new());
        dwarf::rows(arch, entry, block..block.saturating_add(BLOCK), |addresses, row| {
            let compact =
                row.rule.as_ref().filter(|_| !row.is_signal_frame).and_then(|rule| CompactRule::of_rule(arch, rule));
            found.extend(compact.map(|it| ((addresses.start - block) as u16..(addresses.end - block) as u16, it)));
        });
        let (Some((first, _)), Some((last, _))) = (found.first(), found.last()) else { return };
        let (start, end) = (first.start, last.end);
        let addresses = block + u64::from(start)..block + u64::from(end);
        if !arch.instructions.is_ordinary_throughout(text, addresses) || !arch.instructions.is_table_exact(text, entry)
        {
            return;
        }
        let (mut blocks, key) = (self.0.lock(), (binary, address / BLOCK));
        let mut rows = blocks.remove(&key).unwrap_or_default();
        rows.retain(|(known, _)| known.end <= start || end <= known.start);
        let place = rows.partition_point(|(known, _)| known.end <= start);
        found.truncate(MAX_ROWS.saturating_sub(rows.len()));
        rows.reserve_exact(found.len());
        rows.splice(place..place, found);
        blocks.insert(key, rows);
    }

    /// Forgets everything.
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
