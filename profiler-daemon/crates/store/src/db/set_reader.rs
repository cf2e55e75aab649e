//! Reads the blobs of windows and summaries, and copies their stacks into a profile.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_model::{Count, Counted, FrameKind, Location, Profile, StackCopier, StackId, StackTable, TimedSample};
use rusqlite::Connection;

use super::blobs::{self, Key, Part};
use super::catalog::Header;
use crate::codec::{Block, ClassCache, DANGLING, DictionaryReader, Index, Role, decode_timed};
use crate::error::{Error, Result};

/// Stands for a frame, or for a whole stack, that damage has taken.
const DAMAGED: &str = "[damaged]";
const ABSENT: Error = Error::Damaged("a blob is missing");
/// Windows that follow one another use one dictionary for full detail and one for the rest, but for a change of each.
const OPEN_DICTIONARIES: usize = 4;
/// Fewer counts than this are not worth a pass over a profile's list.
const MIN_BATCH: usize = 32 << 10;

/// A profile that counts are added to in batches.
pub struct Batched {
    pub profile: Profile,
    pub pending: Vec<Counted>,
}

impl Batched {
    pub fn new(profile: Profile) -> Self {
        Self { profile, pending: Vec::new() }
    }

    /// The profile, with every count.
    pub fn flushed(&mut self) -> &mut Profile {
        self.profile.add_counts(std::mem::take(&mut self.pending));
        &mut self.profile
    }

    /// The same, if enough counts wait or it has passed `bytes`.
    pub fn flushed_if_due(&mut self, bytes: usize) -> Option<&mut Profile> {
        let is_due = self.pending.len() > MIN_BATCH.max(self.profile.counts.all().len() / 2);
        (is_due || self.profile.bytes() > bytes).then(|| self.flushed())
    }
}

/// A stack of one marker.
pub fn marker_stack(stacks: &mut StackTable, name: &str) -> StackId {
    stacks.intern(&[Arc::new(Location::named(FrameKind::Marker, name))])
}

/// The number that occurs most often, if any does more than once.
fn most_repeated(mut numbers: Vec<u32>) -> Option<u32> {
    numbers.sort_unstable();
    numbers.chunk_by(|a, b| a == b).max_by_key(|equal| equal.len())?.get(1).copied()
}

/// It keeps what the sets of one database share.
pub struct SetReader<'a> {
    db: &'a Connection,
    classes: ClassCache,
    dictionaries: HashMap<i64, DictionaryReader>,
}

impl<'a> SetReader<'a> {
    pub fn new(db: &'a Connection) -> Self {
        Self { db, classes: ClassCache::default(), dictionaries: HashMap::default() }
    }

    /// Frees the locations that it has built.
    pub fn forget_frames(&mut self) {
        self.dictionaries.clear();
    }

    pub fn index(&mut self, header: &Header) -> Result<Index> {
        Index::decode(&blobs::get(self.db, header.key(Part::Index))?.ok_or(ABSENT)?, &mut self.classes)
    }

    /// A window's single samples. Each one's series is a row of `index`.
    pub fn timed(&self, header: &Header, index: &Index) -> Result<Vec<TimedSample>> {
        let samples = decode_timed(&blobs::get(self.db, header.key(Part::Timed))?.ok_or(ABSENT)?)?;
        if samples.iter().all(|sample| (sample.series as usize) < index.rows.len()) {
            Ok(samples)
        } else {
            Err(DANGLING)
        }
    }

    /// It is `None` if the block is known to be lost.
    fn block(&self, header: &Header, index: &Index, program: usize) -> Result<Option<Block>> {
        match blobs::get(self.db, header.key(Part::Block(program)))? {
            Some(body) => Block::decode(&body, index.programs[program].size).map(Some),
            None if header.is_salvaged => Ok(None),
            None => Err(ABSENT),
        }
    }

    /// Gives `work` a function that copies one of the block's nodes into `stacks`.
    fn copying(
        &mut self,
        header: &Header,
        block: &Block,
        stacks: &mut StackTable,
        work: impl FnOnce(&mut dyn FnMut(StackId) -> StackId) -> Result<()>,
    ) -> Result<()> {
        if self.dictionaries.len() >= OPEN_DICTIONARIES && !self.dictionaries.contains_key(&header.dictionary) {
            self.forget_frames();
        }
        let dictionary = self.dictionaries.entry(header.dictionary).or_default();
        let fetch = |list, chunk| blobs::get(self.db, Key::new(header.dictionary, Part::Chunk(list, chunk)));
        let (mut copier, mut failure) = (StackCopier::new(&block.nodes, block.locations.len()), None);
        let mut location = |number: usize| match dictionary.location(block.locations[number], &fetch) {
            Ok(None) if header.is_salvaged => Some(Arc::new(Location::named(FrameKind::Marker, DAMAGED))),
            found => found.and_then(|it| it.ok_or(ABSENT)).map_err(|error| failure = Some(error)).ok(),
        };
        work(&mut |node| copier.copy(node, stacks, &mut location))?;
        failure.map_or(Ok(()), Err)
    }

    /// Adds the counts of a program's rows. `series` has, for each of them, its series in the target if it is wanted.
    pub fn add_counts(
        &mut self,
        (header, index): (&Header, &Index),
        program: usize,
        series: &[Option<u32>],
        target: &mut Batched,
    ) -> Result<()> {
        let rows = index.rows[index.programs[program].rows.clone()].iter().zip(series);
        let tracks = Vec::from_iter(rows.filter(|(row, _)| row.owner.role != Role::Pooled));
        if tracks.iter().all(|(_, series)| series.is_none()) {
            return Ok(());
        }
        let Batched { profile, pending } = target;
        profile.detail = profile.detail.max(index.programs[program].detail);
        let Some(block) = self.block(header, index, program)? else {
            let stack = marker_stack(&mut profile.stacks, DAMAGED);
            let totals =
                tracks.iter().filter_map(|&(row, &series)| Some(Counted { series: series?, stack, count: row.count }));
            pending.extend(totals);
            return Ok(());
        };
        // Many rows may share a series. Their counts are summed by node here, which is far quicker than a sort.
        let shared = most_repeated(tracks.iter().filter_map(|(_, series)| **series).collect());
        let mut sums = vec![None::<Count>; if shared.is_some() { block.nodes.len() } else { 0 }];
        self.copying(header, &block, &mut profile.stacks, |copy| {
            block.each_count(index.period, |track, node, count| {
                match tracks.get(track).and_then(|track| *track.1) {
                    Some(series) if Some(series) == shared => *sums[node.index()].get_or_insert_default() += count,
                    Some(series) => pending.push(Counted { series, stack: copy(node), count }),
                    None => {}
                }
            })?;
            let sums = (0..).map(StackId).zip(sums);
            pending.extend(
                sums.filter_map(|(node, sum)| Some(Counted { series: shared?, count: sum?, stack: copy(node) })),
            );
            Ok(())
        })
    }

    /// Gives single samples of one program the numbers that their stacks have in `stacks`.
    pub fn copy_stacks(
        &mut self,
        (header, index): (&Header, &Index),
        program: usize,
        samples: &mut [TimedSample],
        stacks: &mut StackTable,
    ) -> Result<()> {
        let Some(block) = self.block(header, index, program)? else {
            let stack = marker_stack(stacks, DAMAGED);
            samples.iter_mut().for_each(|sample| sample.stack = stack);
            return Ok(());
        };
        self.copying(header, &block, stacks, |copy| {
            samples.iter_mut().try_for_each(|sample| block.node(sample.stack).map(|node| sample.stack = copy(node)))
        })
    }
}
