//! A window's counts, which refer to its segment's series and stacks by number.

use super::dictionary::DANGLING;
use super::{Frames, Owners, proto, seal, unseal};
use crate::model::{Count, Graft, Profile, StackId};
use crate::store::error::Result;

/// A window's two blobs. Timelines and lists of processes need only the small one.
pub struct Counts {
    pub totals: Vec<u8>,
    pub stacks: Vec<u8>,
}

/// Encodes counts by series and stack, which may come in any order and more than once.
pub(super) fn encode(period_nanos: u64, mut entries: Vec<(u32, StackId, Count)>) -> Counts {
    entries.sort_by_key(|&(series, stack, _)| (series, stack));
    let (mut totals, mut tracks) = (proto::Totals::default(), Vec::new());
    for of_series in entries.chunk_by(|a, b| a.0 == b.0) {
        let mut track = proto::Track { series: of_series[0].0, ..Default::default() };
        let (mut total, mut previous) = (Count::default(), StackId::EMPTY);
        for of_stack in of_series.chunk_by(|a, b| a.1 == b.1) {
            let (stack, mut count) = (of_stack[0].1, Count::default());
            of_stack.iter().for_each(|entry| count += entry.2);
            track.steps.push(stack.0 - std::mem::replace(&mut previous, stack).0);
            track.samples.push(count.samples);
            track
                .extra_nanos
                .push(count.cpu_nanos.wrapping_sub(count.samples.wrapping_mul(period_nanos)).cast_signed());
            total += count;
        }
        if track.extra_nanos.iter().all(|&extra| extra == 0) {
            track.extra_nanos.clear();
        }
        totals.series.push(track.series);
        totals.samples.push(total.samples);
        totals.cpu_nanos.push(total.cpu_nanos);
        tracks.push(track);
    }
    Counts { totals: seal(&totals), stacks: seal(&proto::Stacks { period_nanos, tracks }) }
}

fn entries(track: &proto::Track, period_nanos: u64) -> impl Iterator<Item = (StackId, Count)> {
    let extras = track.extra_nanos.iter().copied().chain(std::iter::repeat(0));
    let mut stack = 0_u32;
    track.steps.iter().zip(&track.samples).zip(extras).map(move |((&step, &samples), extra)| {
        stack = stack.saturating_add(step);
        (StackId(stack), Count { samples, cpu_nanos: samples.wrapping_mul(period_nanos).wrapping_add_signed(extra) })
    })
}

/// Adds up the `stacks` blobs of windows of one segment.
pub fn merge(blobs: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Counts> {
    let (mut all, mut period_nanos) = (Vec::new(), 0);
    for blob in blobs {
        let window: proto::Stacks = unseal(&blob?)?;
        period_nanos = window.period_nanos;
        for track in &window.tracks {
            all.extend(entries(track, period_nanos).map(|(stack, count)| (track.series, stack, count)));
        }
    }
    Ok(encode(period_nanos, all))
}

/// A window's sums by series.
pub fn decode_totals(blob: &[u8]) -> Result<impl Iterator<Item = (u32, Count)> + use<>> {
    let proto::Totals { series, samples, cpu_nanos } = unseal(blob)?;
    Ok(series
        .into_iter()
        .zip(samples.into_iter().zip(cpu_nanos).map(|(samples, cpu_nanos)| Count { samples, cpu_nanos })))
}

/// Adds windows of one segment to a profile. They are first summed in an array, a series at a time, so that the
/// profile's hash tables see each stack once and not once for every window.
pub struct Sums<'a> {
    owners: &'a Owners,
    frames: &'a Frames,
    graft: Graft<'a>,
    tracks: Vec<(u64, proto::Track)>,
    waiting: usize,
    sums: Vec<Count>,
}

impl<'a> Sums<'a> {
    /// Counts that are decoded at one time, at 12 bytes each.
    const BATCH: usize = 1 << 20;

    pub fn new(owners: &'a Owners, frames: &'a Frames) -> Self {
        let graft = Graft::new(frames.nodes(), frames.location_count());
        Self {
            owners,
            frames,
            graft,
            tracks: Vec::new(),
            waiting: 0,
            sums: vec![Count::default(); frames.nodes().len()],
        }
    }

    /// Adds the series of a `stacks` blob that `selected` accepts. Every call must give the same profile.
    pub fn add(&mut self, blob: &[u8], selected: impl Fn(u32) -> bool, profile: &mut Profile) -> Result<()> {
        let window: proto::Stacks = unseal(blob)?;
        profile.period_nanos = window.period_nanos;
        for track in window.tracks.into_iter().filter(|track| selected(track.series)) {
            self.waiting += track.steps.len() + 8;
            self.tracks.push((window.period_nanos, track));
        }
        if self.waiting >= Self::BATCH { self.drain(profile) } else { Ok(()) }
    }

    /// Adds what is still waiting.
    pub fn finish(mut self, profile: &mut Profile) -> Result<()> {
        self.drain(profile)?;
        drop(self);
        profile.keep_within_limit();
        Ok(())
    }

    fn drain(&mut self, profile: &mut Profile) -> Result<()> {
        let mut tracks = std::mem::take(&mut self.tracks);
        tracks.sort_unstable_by_key(|(_, track)| track.series);
        self.waiting = 0;
        let mut touched = Vec::new();
        for of_series in tracks.chunk_by(|a, b| a.1.series == b.1.series) {
            for (period_nanos, track) in of_series {
                for (stack, count) in entries(track, *period_nanos) {
                    let sum = self.sums.get_mut(stack.index()).ok_or(DANGLING)?;
                    if sum.samples == 0 {
                        touched.push(stack);
                    }
                    *sum += count;
                }
            }
            let (series, process) = self.owners.get(of_series[0].1.series)?;
            let series = profile.series.intern(process, &series.thread, series.outcome);
            for stack in touched.drain(..) {
                let copy = self.graft.copy(stack, &mut profile.stacks, |number| self.frames.location(number));
                profile.count(series, copy, std::mem::take(&mut self.sums[stack.index()]));
            }
        }
        Ok(())
    }
}
