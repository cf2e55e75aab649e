//! The pauses between the jobs of a process whose frames a runtime unwinds.

use super::Event::*;
use super::*;
use crate::pipeline::scheduler::pacing::{FULL_BATCH, MAX_PAUSE_NANOS, MAX_PROBATION_NANOS};

/// A host whose process has lost no frame for a minute, and has one sample that waits for others.
fn paused() -> Host {
    let mut host = Host::after(&[Sampled(A), Finishes(A), Names(A)]);
    host.now.fetch_add(60 * SECOND, Ordering::Relaxed);
    host.play(&[Sampled(A), Names(A), Sampled(A)]);
    assert_eq!((host.tally().2, host.jobs()), (1, vec![]));
    host
}

#[test]
fn the_samples_of_a_young_process_do_not_wait_for_others() {
    assert_eq!(Host::after(&[Sampled(A), Finishes(A), Names(A), Sampled(A)]).jobs(), [(None, 1)]);
}

#[test]
fn a_pause_ends_in_time_or_with_a_full_batch() {
    let mut host = paused();
    host.play(&[Sampled(A), Seconds((MAX_PAUSE_NANOS / SECOND) as u32)]);
    assert_eq!(host.jobs(), [(None, 2)]);
    host.play(&[Names(A)]);
    host.play(&[Sampled(A); FULL_BATCH]);
    assert_eq!(host.jobs(), [(None, FULL_BATCH)]);
}

#[test]
fn a_crash_and_a_query_end_a_pause() {
    let mut host = paused();
    host.play(&[Crashes(A)]);
    assert_eq!(host.jobs(), [(None, 2)]);
    let mut host = paused();
    host.scheduler.is_awaited = true;
    assert_eq!(host.scheduler.next_jobs().len(), 1);
}

#[test]
fn the_end_of_a_window_ends_a_pause() {
    let mut host = paused();
    host.scheduler.end_slices(host.scheduler.stacks.output.due() + profiler_model::WINDOW.as_secs() * SECOND);
    assert_eq!(host.scheduler.next_jobs().len(), 1);
}

#[test]
fn after_a_lost_frame_there_is_no_pause() {
    let mut host = paused();
    host.play(&[Seconds(3), Loses(A), Sampled(A)]);
    assert_eq!(host.jobs(), [(None, 1)]);
}

#[test]
fn a_provisional_sample_is_unwound_once_more_after_a_while_in_which_it_holds_no_loader() {
    let mut host = Host::after(&[Execs(A), Sampled(A), Seconds(1), NamesProvisionally(A)]);
    host.scheduler.is_awaited = true;
    assert!(host.scheduler.next_jobs().is_empty() && host.scheduler.has_probation());
    host.now.fetch_add(MAX_PROBATION_NANOS, Ordering::Relaxed);
    host.play(&[Seconds(0), NamesProvisionally(A)]);
    assert!(host.tally() == (1, 0, 0) && host.is_idle());
}
