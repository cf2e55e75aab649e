//! Gathers what the pipeline gives, and tells the user about it at the end.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use profiler_export as export;
use profiler_model::{CrashReport, Profile, Slice};

use crate::pipeline::{Sink, Totals};

/// Rows in the table of the hottest functions.
const SUMMARY_ROWS: usize = 10;
/// A crash loop would otherwise bury the summary.
const MAX_CRASHES: usize = 20;

#[derive(Clone)]
pub struct Recording(Arc<Mutex<Recorded>>);

pub struct Recorded {
    pub profile: Profile,
    crashes: Vec<CrashReport>,
    further_crashes: u64,
}

impl Recording {
    /// Slices of the profile's type are added to it.
    pub fn new(profile: Profile) -> Self {
        Self(Arc::new(Mutex::new(Recorded::new(profile))))
    }

    /// Takes all that has been gathered.
    pub fn finish(self) -> Recorded {
        let mut recorded = self.0.lock();
        let empty = Profile::new(recorded.profile.profile_type, 0);
        std::mem::replace(&mut recorded, Recorded::new(empty))
    }
}

impl Sink for Recording {
    fn slice(&mut self, slice: Slice) {
        self.0.lock().profile.add(&slice);
    }

    fn crash(&mut self, report: CrashReport) {
        let mut recorded = self.0.lock();
        if recorded.crashes.len() < MAX_CRASHES {
            recorded.crashes.push(report);
        } else {
            recorded.further_crashes += 1;
        }
    }
}

impl Recorded {
    fn new(profile: Profile) -> Self {
        Self { profile, crashes: Vec::new(), further_crashes: 0 }
    }

    pub fn report(&self, totals: Totals, written_to: Option<&str>, out: &mut dyn Write) -> io::Result<()> {
        for crash in &self.crashes {
            export::crash_text(crash, out)?;
            writeln!(out)?;
        }
        if self.further_crashes > 0 {
            writeln!(out, "{} further crashes are not shown.\n", self.further_crashes)?;
        }
        export::summary(&self.profile, SUMMARY_ROWS, out)?;
        if totals.lost > 0 {
            writeln!(out, "{} of {} samples were lost; a lower --frequency loses fewer.", totals.lost, totals.taken)?;
        }
        if totals.waits_lost > 0 {
            writeln!(out, "{} pieces of waits were lost; a lower --frequency loses fewer.", totals.waits_lost)?;
        }
        if !self.profile.timed().is_empty() && !self.profile.has_all_times() {
            let kept = self.profile.timed().len();
            writeln!(out, "The file has only the first {kept} samples; a lower --frequency covers more time.")?;
        }
        written_to.map_or(Ok(()), |place| writeln!(out, "Wrote {place}"))
    }
}
