//! A window's counts, which refer to its segment's series and stacks by number.

use super::{proto, seal, unseal, varints};
use crate::model::{Count, Counted, StackId, Tally};
use crate::store::error::Result;

/// A window's two blobs. Timelines and lists of processes need only the small one.
pub struct Counts {
    pub totals: Vec<u8>,
    pub stacks: Vec<u8>,
}

/// Encodes counts that have the segment's numbers.
pub(super) fn encode(period_nanos: u64, tally: &Tally) -> Counts {
    let (mut totals, mut tracks) = (proto::Totals::default(), Vec::new());
    for (series, counts) in tally.by_series() {
        let (mut track, mut previous) = (proto::Track { series, ..Default::default() }, StackId::EMPTY);
        for &Counted { stack, count, .. } in counts {
            let extra = count.cpu_nanos.wrapping_sub(count.samples.wrapping_mul(period_nanos));
            varints::push(&mut track.steps, (stack.0 - std::mem::replace(&mut previous, stack).0).into());
            varints::push(&mut track.samples, count.samples);
            varints::push(&mut track.extra_nanos, varints::zigzag(extra.cast_signed()));
        }
        if track.extra_nanos.iter().all(|&extra| extra == 0) {
            track.extra_nanos.clear();
        }
        let total: Count = counts.iter().sum();
        totals.series.push(series);
        totals.samples.push(total.samples);
        totals.cpu_nanos.push(total.cpu_nanos);
        tracks.push(track);
    }
    Counts { totals: seal(&totals), stacks: seal(&proto::Stacks { period_nanos, tracks }) }
}

/// A track's stacks, each with its number in `column`.
pub(super) fn by_stack<'a>(track: &'a proto::Track, column: &'a [u8]) -> impl Iterator<Item = (StackId, u64)> {
    let mut stack = 0_u32;
    varints::all(&track.steps).zip(varints::all(column)).map(move |(step, number)| {
        stack = stack.wrapping_add(step as u32);
        (StackId(stack), number)
    })
}

pub(super) fn count(samples: u64, period_nanos: u64, extra_nanos: i64) -> Count {
    Count { samples, cpu_nanos: samples.wrapping_mul(period_nanos).wrapping_add_signed(extra_nanos) }
}

/// Adds up the `stacks` blobs of windows of one segment.
pub fn merge(blobs: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Counts> {
    let (mut tally, mut period_nanos) = (Tally::default(), 0);
    for blob in blobs {
        let window: proto::Stacks = unseal(&blob?)?;
        period_nanos = window.period_nanos;
        let mut counts = Vec::new();
        for track in &window.tracks {
            let extras = varints::all(&track.extra_nanos).map(varints::unzigzag).chain(std::iter::repeat(0));
            for ((stack, samples), extra) in by_stack(track, &track.samples).zip(extras) {
                counts.push(Counted { series: track.series, stack, count: count(samples, period_nanos, extra) });
            }
        }
        tally.add(counts);
    }
    Ok(encode(period_nanos, &tally))
}

/// A window's sums by series.
pub fn decode_totals(blob: &[u8]) -> Result<impl Iterator<Item = (u32, Count)> + use<>> {
    let proto::Totals { series, samples, cpu_nanos } = unseal(blob)?;
    Ok(series
        .into_iter()
        .zip(samples.into_iter().zip(cpu_nanos).map(|(samples, cpu_nanos)| Count { samples, cpu_nanos })))
}
