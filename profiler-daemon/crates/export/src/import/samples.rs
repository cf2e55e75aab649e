//! What both readers build, and how they fail.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use jiff::{SignedDuration, Timestamp};
use profiler_model::{
    FrameKind, Labels, Outcome, ProcessId, ProcessInfo, Profile, ProfileType, Slice, Stack, StackCount,
};

/// The rate of a file that does not state one: our default, and the one that perf's users mostly choose.
pub const ASSUMED_FREQUENCY: u64 = 99;

/// Why a file cannot be read. Each completes "cannot read FILE: ".
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Error {
    #[error("it has no samples")]
    Empty,
    #[error("it holds over {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("it is cut short or damaged (gzip: {0}); copy it again")]
    Gzip(std::io::Error),
    #[error("it is not a history.db, a pprof or a folded file, or it is cut short or damaged ({0})")]
    NotPprof(String),
    #[error("it measures {0}, and not CPU, off-CPU or wall time")]
    NotCpu(String),
    #[error("line {line} {problem}; give a history.db, a pprof, or folded stacks such as `app;main;work 12`")]
    Line { line: usize, problem: String },
    #[error("line {line} is not valid {encoding}; save the file as UTF-8")]
    Encoding { line: usize, encoding: &'static str },
    #[error("its lines end in two counts, so it is a difference; give the profiles that it was made from")]
    Difference,
}

/// A file's samples, and what it says of their time.
#[derive(Default)]
pub struct Samples {
    stacks: Vec<StackCount>,
    /// In nanoseconds. Without it, values are ignored.
    pub period: Option<u64>,
    pub stated_type: Option<ProfileType>,
    pub start: Option<Timestamp>,
    pub duration: Option<SignedDuration>,
}

impl Samples {
    /// Adds a stack, from its root. It counts as complete unless it has a marker that says otherwise.
    pub fn add(&mut self, process: &Arc<ProcessInfo>, thread: Arc<str>, stack: Stack, samples: u64, value: u64) {
        let markers = stack.iter().filter(|frame| frame.kind == FrameKind::Marker);
        let outcome = markers.map(|marker| &*marker.lines[0].function).find_map(|name| match name {
            "[gap]" => Some(Outcome::Inferred),
            _ => name.starts_with("[truncated").then_some(Outcome::Truncated),
        });
        let (process, outcome) = (process.clone(), outcome.unwrap_or(Outcome::Complete));
        self.stacks.push(StackCount { process, thread, stack, outcome, samples, value, times: Vec::new() });
    }

    /// What the file says that it measures, or else what its stacks show: those of waits end in a state.
    pub fn profile_type(&self) -> ProfileType {
        let waits = self.stacks.iter().filter(|it| it.stack.last().is_some_and(|leaf| leaf.is_state())).count();
        self.stated_type.unwrap_or(match waits {
            0 => ProfileType::CPU,
            _ if waits == self.stacks.len() => ProfileType::OFF_CPU,
            _ => ProfileType::WALL,
        })
    }

    pub fn finish(self, saved_at: Timestamp) -> Result<Profile, Error> {
        let profile_type = self.profile_type();
        let Self { mut stacks, period, start, duration, .. } = self;
        let period = period.unwrap_or_else(|| {
            let assumed = profile_type.period(1_000_000_000 / ASSUMED_FREQUENCY);
            stacks.iter_mut().for_each(|stack| stack.value = stack.samples.saturating_mul(assumed));
            assumed
        });
        let total = stacks.iter().map(|stack| stack.value).fold(0, u64::saturating_add);
        if stacks.iter().all(|stack| stack.samples == 0) {
            return Err(Error::Empty);
        }
        let duration = duration.unwrap_or(SignedDuration::from_nanos(total.clamp(1, i64::MAX as u64) as i64));
        let start = start.unwrap_or(saved_at.checked_sub(duration).unwrap_or_default()).max(Timestamp::UNIX_EPOCH);
        let end = start.checked_add(duration).unwrap_or(start);
        let mut profile = Profile::with_limit(profile_type, period, usize::MAX);
        profile.add(&Slice { profile_type, start, end, stacks });
        Ok(profile)
    }
}

/// A file has no process's id, so what it says of the process stands for one.
pub fn process(pid: u32, comm: &str, exe: &str, labels: Labels) -> Arc<ProcessInfo> {
    let id = ProcessId(FixedState::default().hash_one((pid, comm, exe, &labels)));
    Arc::new(ProcessInfo { id, pid, comm: comm.to_owned(), exe: exe.to_owned(), labels, hint: None })
}
