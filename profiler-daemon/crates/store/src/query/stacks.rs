//! Adds the selected rows of sets to one profile, in bounded memory.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_model::{Counted, Detail, ProcessId, ProcessInfo, Profile, ProfileType, RARE_FRAMES, TimedSample};
use rusqlite::Connection;

use super::wall::scaled;
use crate::codec::{Index, Owner, Role};
use crate::db::catalog::Header;
use crate::db::set_reader::{Batched, SetReader, marker_stack};
use crate::error::Result;
use crate::time::timestamp;

/// Whose samples a profile keeps apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Each process's, by thread name.
    Process,
    /// Each program's. That is all that a call tree shows, and is much quicker if a program has many processes.
    Program,
}

pub struct StackReader {
    target: Batched,
    grouping: Grouping,
    /// The series of the rows that have been seen since the profile was last thinned, by their class's address. Each
    /// has its owner, which keeps that address in use.
    series: HashMap<(usize, Option<ProcessId>), (u32, Owner)>,
}

/// All of one window.
pub fn read_window(db: &Connection, window: &Header, profile_type: ProfileType) -> Result<Profile> {
    let mut reader = SetReader::new(db);
    let index = reader.index(window)?;
    let mut stacks = StackReader::new(Profile::new(profile_type, index.period), Grouping::Process);
    stacks.add_counts(&mut reader, (window, &index), &vec![true; index.rows.len()], 1.0)?;
    let mut profile = stacks.finish();
    (profile.start, profile.end) = (timestamp(window.start), timestamp(window.end));
    Ok(profile)
}

impl StackReader {
    pub fn new(profile: Profile, grouping: Grouping) -> Self {
        Self { target: Batched::new(profile), grouping, series: HashMap::default() }
    }

    fn series(&mut self, owner: &Owner) -> u32 {
        let id = (self.grouping == Grouping::Process).then_some(owner.id);
        let known = self.series.entry((Arc::as_ptr(&owner.class).addr(), id)).or_insert_with(|| {
            let (series, (comm, exe)) = (&owner.class.series, owner.class.program());
            let (process, thread) = match self.grouping {
                Grouping::Process => (owner.process(), series.thread.clone()),
                Grouping::Program => (Arc::new(ProcessInfo::pool(comm, exe)), Arc::default()),
            };
            (self.target.profile.series.intern(&process, &thread, series.outcome, series.gaps.clone()), owner.clone())
        });
        known.0
    }

    /// `selected` says for each of the index's rows whether it is wanted, and `share` how much of its value.
    pub fn add_counts(
        &mut self,
        reader: &mut SetReader<'_>,
        set: (&Header, &Index),
        selected: &[bool],
        share: f64,
    ) -> Result<()> {
        let (_, index) = set;
        self.target.profile.period = self.target.profile.profile_type.period(index.period);
        for (number, program) in index.programs.iter().enumerate() {
            let (rows, selected) = (&index.rows[program.rows.clone()], &selected[program.rows.clone()]);
            let (mut series, mut has_pool) = (vec![None; rows.len()], false);
            let first = self.target.pending.len();
            // Backwards, so that a pool comes before its processes.
            for (position, row) in rows.iter().enumerate().rev() {
                match (row.owner.role, selected[position]) {
                    (Role::Pooled, true) if !has_pool => {
                        // The pool's stacks can't be told apart, so all that is known of this process is its total.
                        let stack = marker_stack(&mut self.target.profile.stacks, RARE_FRAMES);
                        let counted = Counted { series: self.series(&row.owner), stack, count: row.count };
                        self.target.pending.push(counted);
                        self.target.profile.detail = Detail::Folded;
                    }
                    (Role::Pooled, _) => {}
                    (role, is_selected) => {
                        has_pool = role == Role::Pool && is_selected;
                        series[position] = is_selected.then(|| self.series(&row.owner));
                    }
                }
            }
            reader.add_counts(set, number, &series, &mut self.target)?;
            self.target.pending[first..].iter_mut().for_each(|counted| counted.count = scaled(counted.count, share));
            self.keep_within_limit(reader);
        }
        Ok(())
    }

    /// Each sample's series is a row of the index.
    pub fn add_samples(
        &mut self,
        reader: &mut SetReader<'_>,
        set: (&Header, &Index),
        mut samples: Vec<TimedSample>,
    ) -> Result<()> {
        let (_, index) = set;
        samples.sort_by_key(|sample| sample.series);
        let program = |sample: &TimedSample| index.programs.partition_point(|it| it.rows.end <= sample.series as usize);
        for of_program in samples.chunk_by_mut(|a, b| a.series == b.series || program(a) == program(b)) {
            reader.copy_stacks(set, program(&of_program[0]), of_program, &mut self.target.profile.stacks)?;
        }
        samples.iter_mut().for_each(|sample| sample.series = self.series(&index.rows[sample.series as usize].owner));
        self.target.profile.period = self.target.profile.profile_type.period(index.period);
        // This may thin the profile, which gives its stacks and series new numbers.
        self.target.flushed().add_timed(samples);
        self.series.clear();
        Ok(())
    }

    fn keep_within_limit(&mut self, reader: &mut SetReader<'_>) {
        let limit = self.target.profile.limit();
        if let Some(profile) = self.target.flushed_if_due(limit).filter(|profile| profile.bytes() > limit) {
            reader.forget_frames();
            self.series.clear();
            profile.keep_within_limit();
        }
    }

    pub fn finish(mut self) -> Profile {
        self.target.flushed().keep_within_limit();
        self.target.profile
    }
}
