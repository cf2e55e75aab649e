//! Merges sets into one, a program at a time, and thins them on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use profiler_model::{Count, Detail, FunctionTimes, Profile, ProfileType};
use profiler_support::capacity;
use rusqlite::Connection;

use super::appender::Appender;
use super::catalog::Header;
use super::levels::Level;
use super::set_reader::{Batched, SetReader};
use super::set_writer::SetWriter;
use crate::codec::{BlockEncoder, Class, Index, Owner, Role, Row, type_of};
use crate::error::Result;

/// What one program's stacks may take while they are thinned. Past it they are thinned further.
const MEMORY: usize = 48 << 20;
/// A process is pooled if its class has more processes than this, and it has less than one part in this of its samples.
const MANY: u64 = 8;
/// A summary gives each program at least this many nodes.
const MIN_NODES: u64 = 64;

/// How much detail the merged set has.
#[derive(Clone, Copy)]
pub enum Goal {
    /// All that its parts have. The caller bounds their size.
    Lossless,
    Level(Level),
    /// About this many nodes. Pooled processes get no rows.
    Summary(u64),
}

/// One program's block in one of the sets.
#[derive(Clone, Copy)]
struct Source<'a> {
    header: &'a Header,
    index: &'a Index,
    program: usize,
}

impl<'a> Source<'a> {
    fn rows(self) -> &'a [Row] {
        &self.index.rows[self.index.programs[self.program].rows.clone()]
    }
}

/// Writes the sum of `parts` as a new set, and returns `header` with that set.
pub fn merge(db: &Connection, appender: &mut Appender, parts: &[Header], header: Header, goal: Goal) -> Result<Header> {
    let mut reader = SetReader::new(db);
    let indexes = parts.iter().map(|part| reader.index(part)).collect::<Result<Vec<_>>>()?;
    let mut programs = BTreeMap::<_, Vec<Source<'_>>>::new();
    for (header, index) in parts.iter().zip(&indexes) {
        for source in (0..index.programs.len()).map(|program| Source { header, index, program }) {
            programs.entry(source.rows()[0].owner.class.program()).or_default().push(source);
        }
    }
    let level = match goal {
        Goal::Lossless => Level(header.level),
        Goal::Level(level) => level,
        Goal::Summary(_) => Level::SUMMARY,
    };
    let period = indexes.last().map_or(0, |index| index.period);
    let writer = appender.begin_set(db, Header { level: level.0, ..header }, period)?;
    let samples = programs.values().map(|sources| samples(sources)).fold(0, u64::saturating_add);
    let size = parts.iter().map(|part| part.size as u64).fold(1, u64::saturating_add);
    let profile_type = type_of(header.profile_type);
    let mut merger = Merger { reader, writer, goal, profile_type, samples, size, times: FunctionTimes::default() };
    if matches!(goal, Goal::Level(level) if level >= Level::HOT_FUNCTIONS) {
        programs.values().flatten().try_for_each(|&source| merger.add_times(source))?;
    }
    programs.values().try_for_each(|sources| merger.add_program(sources))?;
    merger.writer.finish()
}

fn samples(sources: &[Source<'_>]) -> u64 {
    let with_stacks = sources.iter().flat_map(|source| source.rows()).filter(|row| row.owner.role != Role::Pooled);
    with_stacks.fold(0, |sum, row| sum.saturating_add(row.count.samples))
}

struct Merger<'a> {
    reader: SetReader<'a>,
    writer: SetWriter<'a>,
    goal: Goal,
    profile_type: ProfileType,
    /// Of all parts.
    samples: u64,
    size: u64,
    /// Likewise, if the goal needs them.
    times: FunctionTimes,
}

impl Merger<'_> {
    fn add_times(&mut self, source: Source<'_>) -> Result<()> {
        let mut block = Batched::new(Profile::with_limit(self.profile_type, 0, usize::MAX));
        let series = vec![Some(0); source.rows().len()];
        self.reader.add_counts((source.header, source.index), source.program, &series, &mut block)?;
        let Profile { stacks, counts, .. } = block.flushed();
        self.times.add(stacks, counts);
        Ok(())
    }

    /// What `self.goal` asks of one program.
    fn goal_of(&self, sources: &[Source<'_>]) -> Goal {
        let size = sources.iter().map(|it| it.index.programs[it.program].size).fold(0, u64::saturating_add);
        match self.goal {
            Goal::Lossless => Goal::Lossless,
            Goal::Level(level) => Goal::Level(level.of_program(samples(sources) / self.profile_type.usual_sample())),
            Goal::Summary(nodes) => Goal::Summary((nodes.saturating_mul(size) / self.size).max(MIN_NODES)),
        }
    }

    fn add_program(&mut self, sources: &[Source<'_>]) -> Result<()> {
        let mut goal = self.goal_of(sources);
        let rows = MergedRows::new(sources, goal);
        // Its series are positions in `rows.merged`, and its own table of them stays empty.
        let mut stacks = Batched::new(Profile::with_limit(self.profile_type, 0, usize::MAX));
        let memory = if matches!(goal, Goal::Lossless) { usize::MAX } else { capacity::scaled(MEMORY) };
        for source in sources {
            let series = Vec::from_iter(source.rows().iter().map(|row| rows.with_stacks_of(&row.owner)));
            self.reader.add_counts((source.header, source.index), source.program, &series, &mut stacks)?;
            if let Some(profile) = stacks.flushed_if_due(memory).filter(|profile| profile.bytes() > memory) {
                self.reader.forget_frames();
                self.thin(profile, goal);
                while let (Goal::Level(level), true) = (goal, profile.bytes() > memory / 2)
                    && level < Level::LAST
                {
                    goal = Goal::Level(level.next());
                    self.thin(profile, goal);
                }
            }
        }
        let profile = stacks.flushed();
        self.thin(profile, goal);
        let detail = profile.detail.max(if rows.has_pool() { Detail::Functions } else { Detail::Full });

        let mut tracks = vec![&[][..]; rows.merged.len()];
        profile.counts.by_series().for_each(|(row, counts)| tracks[row as usize] = counts);
        let with_stacks = tracks.into_iter().zip(&rows.merged).filter(|(_, row)| row.owner.role != Role::Pooled);
        let tracks = Vec::from_iter(with_stacks.map(|(track, _)| track));
        self.writer.add_program(rows.merged, &tracks, &mut BlockEncoder::new(&profile.stacks), detail)
    }

    fn thin(&self, profile: &mut Profile, goal: Goal) {
        match goal {
            Goal::Lossless => {}
            Goal::Level(level) => level.apply(profile, self.samples, &self.times),
            Goal::Summary(nodes) => profile.thin_to(nodes as usize),
        }
    }
}

/// One program's rows in the merged set.
struct MergedRows {
    /// In order.
    merged: Vec<Row>,
}

impl MergedRows {
    fn new(sources: &[Source<'_>], goal: Goal) -> Self {
        let mut sums = BTreeMap::<&Owner, Count>::new();
        sources
            .iter()
            .flat_map(|source| source.rows())
            .for_each(|row| *sums.entry(&row.owner).or_default() += row.count);
        let mut classes = BTreeMap::<&Arc<Class>, (u64, u64)>::new();
        for (owner, count) in sums.iter().filter(|(owner, _)| owner.role != Role::Pool) {
            let (processes, samples) = classes.entry(&owner.class).or_default();
            (*processes, *samples) = (*processes + 1, samples.saturating_add(count.samples));
        }
        let (pools, keeps_pooled) = match goal {
            Goal::Lossless => (false, true),
            Goal::Level(level) => (level >= Level::POOLED, true),
            Goal::Summary(_) => (true, false),
        };
        let mut merged = BTreeMap::<Owner, Count>::new();
        for (&owner, &count) in &sums {
            let is_small = |&(processes, samples): &(u64, u64)| processes > MANY && count.samples < samples / MANY;
            let joins_pool = pools && owner.role == Role::Whole && classes.get(&owner.class).is_some_and(is_small);
            if joins_pool {
                *merged.entry(Owner::pool(&owner.class)).or_default() += count;
            }
            let role = if joins_pool { Role::Pooled } else { owner.role };
            if keeps_pooled || role != Role::Pooled {
                *merged.entry(Owner { role, ..owner.clone() }).or_default() += count;
            }
        }
        Self { merged: merged.into_iter().map(|(owner, count)| Row { owner, count }).collect() }
    }

    /// The position of the row that gets a part's row's stacks.
    fn with_stacks_of(&self, owner: &Owner) -> Option<u32> {
        let position = |owner: &Owner| self.merged.binary_search_by(|row| row.owner.cmp(owner)).ok();
        position(owner).or_else(|| position(&Owner::pool(&owner.class))).map(|position| position as u32)
    }

    fn has_pool(&self) -> bool {
        self.merged.iter().any(|row| row.owner.role == Role::Pool)
    }
}
