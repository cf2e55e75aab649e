//! Keeps a database within its size limit: it thins old windows, and deletes one only when thinning can't help.

use super::catalog::{self, Header, Table, WIDTHS};
use super::levels::Level;
use super::merge::Goal;
use super::upkeep::Upkeep;
use super::{crashes, summaries};
use crate::codec::type_of;
use crate::error::Result;
use crate::metrics;
use crate::time::floor;

/// Once the limit is reached, each of these may take one part in so many of it.
const CRASHES: u64 = 4;
const SINGLE_SAMPLES: u64 = 16;
const FULL_DETAIL: u64 = 12;
const MINUTE_WINDOWS: u64 = 16;
/// Totals by process can't be thinned. Past so many eighths they would leave too little for stacks, so the oldest go.
const TOTALS_EIGHTHS: u64 = 5;
/// Stacks that take less than this are not worth thinning.
const MIN_STACK_BYTES: i64 = 256;

/// What the windows that are not yet ten minutes wide may take of a limit of `bytes`.
#[cfg(any(test, feature = "bench"))]
pub fn recent_bytes(bytes: u64) -> u64 {
    bytes / SINGLE_SAMPLES + bytes / FULL_DETAIL + bytes / MINUTE_WINDOWS
}

/// The position of the oldest of the chosen windows, if they take more than `bytes`.
fn oldest_past(windows: &[Header], bytes: u64, taken: impl Fn(&Header) -> Option<i64>) -> Option<usize> {
    let total: i64 = windows.iter().filter_map(&taken).sum();
    windows.iter().position(|window| taken(window).is_some()).filter(|_| total as u64 > bytes)
}

fn is_full_detail(window: &Header) -> bool {
    Level(window.level) == Level::FULL
}

impl Upkeep<'_> {
    pub(super) fn make_room(&mut self) -> Result<()> {
        if self.is_full()? {
            crashes::shrink_to(self.db, self.limits.bytes / CRASHES)?;
        }
        while self.work_left > 0 && self.is_full()? && self.step()? {}
        Ok(())
    }

    /// Gives up what is worth least. It returns false if nothing is left to give up.
    fn step(&mut self) -> Result<bool> {
        let share = |parts| self.limits.bytes / parts;
        // The newest window stays as it is.
        let old = self.windows.len().saturating_sub(1);
        let oldest = |parts, taken: &dyn Fn(&Header) -> Option<i64>| {
            oldest_past(&self.windows, share(parts), taken).filter(|&position| position < old)
        };
        let narrow =
            |it: &Header| (!is_full_detail(it) && it.width < WIDTHS[2]).then_some(it.stack_bytes + it.index_bytes);

        if let Some(first) = oldest(SINGLE_SAMPLES, &|it| it.has_times().then_some(it.timed_bytes)) {
            catalog::drop_times(self.db, &mut self.windows[first])?;
        } else if let Some(first) = oldest(FULL_DETAIL, &|it| is_full_detail(it).then_some(it.stack_bytes)) {
            self.thin_first(first)?;
        } else if let Some(first) = oldest(MINUTE_WINDOWS, &narrow)
            && let Some(length) = self.closed_run(first, WIDTHS[2])?
        {
            self.thin(first, length, WIDTHS[2], Level::POOLED)?;
        } else if self.summary_bytes() > share(summaries::SHARE) {
            self.drop_summary()?;
        } else if old > 0 && oldest_past(&self.windows, share(8) * TOTALS_EIGHTHS, |it| Some(it.index_bytes)).is_some()
        {
            self.evict()?;
        } else if let Some(densest) = self.densest(old) {
            self.thin_further(densest, old)?;
        } else if let Some(first) = oldest(u64::MAX, &|it| is_full_detail(it).then_some(it.stack_bytes)) {
            self.thin_first(first)?;
        } else if old > 0 {
            self.evict()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The length of the run of `width` that begins at `first`, if all of it is past.
    fn closed_run(&self, first: usize, width: i64) -> Result<Option<usize>> {
        let (run, newest) = (self.run_from(first, width)?, self.windows[self.windows.len() - 1]);
        Ok((floor(newest.start, width) != floor(run[0].start, width)).then_some(run.len()))
    }

    /// The first thinning of a window, which also makes it a minute wide.
    fn thin_first(&mut self, first: usize) -> Result<()> {
        let width = self.windows[first].width;
        match self.closed_run(first, width.max(WIDTHS[1]))? {
            Some(length) => self.thin(first, length, width.max(WIDTHS[1]), Level::FUNCTIONS),
            None => self.thin(first, 1, width, Level::FUNCTIONS),
        }
    }

    /// Takes one of the first `old` windows to its next level. If a roll-up has left its time in several windows, they
    /// become one, since what is rare in each of them may be common in their sum.
    fn thin_further(&mut self, position: usize, old: usize) -> Result<()> {
        let window = self.windows[position];
        let before = self.windows[..position].iter().rev().take_while(|it| it.bounds() == window.bounds()).count();
        let (first, level) = (position - before, Level(window.level).next());
        match self.run_from(first, window.width)?.len().min(old - first) {
            length if length > before => self.thin(first, length, window.width, level),
            _ => self.thin(position, 1, window.width, level),
        }
    }

    fn thin(&mut self, first: usize, length: usize, width: i64, level: Level) -> Result<()> {
        let run = &self.windows[first..first + length];
        metrics::of(type_of(run[0].profile_type))
            .thinned_windows
            .inc_by(run.iter().filter(|window| is_full_detail(window)).count() as u64);
        let level = level.max(Level(Header::of_run(run, width).level));
        self.replace(first, length, width, Goal::Level(level))
    }

    /// Of the first `old` windows, the thinned one whose stacks take most for its time, and the oldest of equals.
    ///
    /// What a narrow window loses is also lost to the wide one that it joins. So wide ones come first, while they take
    /// more than the narrow.
    fn densest(&self, old: usize) -> Option<usize> {
        let can_shrink =
            |it: &Header| !is_full_detail(it) && Level(it.level) < Level::LAST && it.stack_bytes > MIN_STACK_BYTES;
        let candidates = || self.windows[..old].iter().enumerate().filter(|(_, window)| can_shrink(window));
        let is_wide = |window: &Header| window.width == WIDTHS[2];
        let balance: i64 = candidates().map(|(_, it)| if is_wide(it) { it.stack_bytes } else { -it.stack_bytes }).sum();
        let of_side = candidates().filter(|(_, window)| is_wide(window) == (balance > 0));
        // A daemon that is restarted often, or a cursor, leaves windows that were sampled for a part of their width.
        let density = |it: &Header| it.stack_bytes * 1_000 / (it.recorded.max(it.width / 8) / WIDTHS[0]).max(1);
        of_side.rev().max_by_key(|(_, window)| density(window)).map(|(position, _)| position)
    }

    /// Drops the oldest of the narrowest summaries.
    fn drop_summary(&mut self) -> Result<()> {
        let least = (0..self.summaries.len()).min_by_key(|&at| (self.summaries[at].width, self.summaries[at].id));
        Table::Summaries.delete(self.db, least.map(|at| self.summaries.remove(at)).as_slice())
    }

    fn evict(&mut self) -> Result<()> {
        metrics::of(type_of(self.windows[0].profile_type)).evicted_windows.inc();
        self.delete(self.windows[0])
    }
}
