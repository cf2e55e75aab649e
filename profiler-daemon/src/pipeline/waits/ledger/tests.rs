use profiler_common::wait::state;
use profiler_model::examples::{frame, process};
use proptest::prelude::*;

use super::*;

const SECOND: u64 = 1_000_000_000;

fn stack(frames: &str) -> Option<Arc<NamedStack>> {
    let frames = frames.split(';').map(frame).collect();
    Some(Arc::new(NamedStack { process: process(1, "app"), thread: "app".into(), frames, outcome: Outcome::Complete }))
}

/// A piece of the wait that thread 1 began at `since`. Times are in seconds.
fn piece(since: u64, time: Range<u64>, source: u16) -> Wait {
    let (since, until, nanos) = (since * SECOND, time.end * SECOND, (time.end - time.start) * SECOND);
    Wait { since, until, nanos, runnable: 0, tid: 1, state: state::SLEEPING, source }
}

/// Each slice's stacks, with their seconds.
fn close(ledger: &mut Ledger, time: Range<u64>) -> Vec<Vec<(String, u64)>> {
    let swept = Swept { earliest: time.start * SECOND, from: time.start * SECOND, until: time.end * SECOND };
    let describe = |count: &StackCount| {
        let names: Vec<_> = count.stack.iter().map(|frame| &*frame.lines[0].function).collect();
        (names.join(";"), count.value / SECOND)
    };
    let slices = ledger.close(swept, 0, true, |process| Some(process.clone()));
    let sorted = |slice: &Slice| std::collections::BTreeSet::from_iter(slice.stacks.iter().map(describe));
    slices.iter().map(|slice| sorted(slice).into_iter().collect()).collect()
}

fn counts(list: &[(&str, u64)]) -> Vec<(String, u64)> {
    list.iter().map(|&(stack, seconds)| (stack.to_owned(), seconds)).collect()
}

#[test]
fn one_stack_serves_all_pieces_of_a_wait_whichever_comes_first() {
    let mut ledger = Ledger::default();
    ledger.add(piece(3, 10..20, source::SWEEP), None);
    ledger.add(piece(3, 3..10, source::SWEEP), stack("main;lock"));
    let asleep = |seconds| counts(&[("main;lock;[sleeping]", seconds)]);
    assert_eq!(close(&mut ledger, 0..20), [asleep(7), asleep(10)]);
    ledger.add(Wait { runnable: SECOND, ..piece(3, 20..24, source::WAKE) }, None);
    assert_eq!(close(&mut ledger, 20..30), [counts(&[("main;lock;[runnable]", 1), ("main;lock;[sleeping]", 3)])]);
    assert!(ledger.held.is_empty() && ledger.retakes.is_empty());
}

#[test]
fn a_wait_that_ends_during_a_sweep_is_shared_with_the_next_slice() {
    let mut ledger = Ledger::default();
    ledger.add(piece(8, 8..13, source::WAKE), stack("main"));
    assert_eq!(close(&mut ledger, 0..10), [counts(&[("main;[sleeping]", 2)])]);
    assert_eq!(close(&mut ledger, 10..20), [counts(&[("main;[sleeping]", 3)])]);
}

#[test]
fn time_that_both_a_sweep_and_the_hook_have_sent_counts_once() {
    let mut ledger = Ledger::default();
    ledger.add(piece(2, 2..7, source::WAKE), stack("main"));
    ledger.add(piece(2, 2..6, source::SWEEP), stack("main"));
    assert_eq!(close(&mut ledger, 0..10), [counts(&[("main;[sleeping]", 1), ("main;[sleeping]", 4)])]);
}

#[test]
fn a_piece_never_gets_the_stack_of_another_wait_and_asks_for_its_own() {
    let mut ledger = Ledger::default();
    ledger.add(piece(1, 1..2, source::SWEEP), stack("first"));
    ledger.add(piece(3, 4..10, source::SWEEP), None);
    assert_eq!(close(&mut ledger, 0..10), [counts(&[("first;[sleeping]", 1)])]);
    assert_eq!(ledger.retakes, [1]);
}

#[test]
fn a_stack_that_a_hint_may_complete_is_taken_again_but_not_for_ever() {
    for (reason, retakes) in [("snapshot", MAX_TAKES - 1), ("no-unwind-info", 0)] {
        let mut ledger = Ledger::default();
        for second in 1..9 {
            ledger.add(piece(1, second..second + 1, source::SWEEP), stack(&format!("[truncated: {reason}];f")));
            close(&mut ledger, second..second + 1);
        }
        assert_eq!(ledger.retakes.len() as u32, retakes);
    }
}

proptest! {
    #![proptest_config(profiler_support::seeded(128))]
    #[test]
    fn no_nanosecond_is_lost_and_each_slice_lies_in_one_window(
        waits in prop::collection::vec((0..40 * SECOND, 1..20 * SECOND, 0..=100_u64), 1..30),
        (offset, cut) in (0..1_i64 << 60, 1..60 * SECOND),
    ) {
        let mut ledger = Ledger::default();
        for &(since, nanos, percent) in &waits {
            let (until, runnable) = (since + nanos, nanos / 100 * percent);
            ledger.add(Wait { since, until, nanos, runnable, ..piece(0, 0..0, source::WAKE) }, stack("main"));
        }
        let mut close = |from, until| ledger.close(Swept { earliest: 0, from, until }, offset, true, |it| Some(it.clone()));
        let slices = [close(0, cut), close(cut, 60 * SECOND)].concat();
        let total: u64 = slices.iter().flat_map(|slice| &slice.stacks).map(|count| count.value).sum();
        prop_assert_eq!(total, waits.iter().map(|wait| wait.1).sum::<u64>());
        for Slice { start, end, stacks, .. } in slices {
            let (start, end) = (start.as_nanosecond() as i64, end.as_nanosecond() as i64);
            prop_assert_eq!(start / WINDOW_NANOS, (end - 1) / WINDOW_NANOS);
            let mut times = stacks.iter().flat_map(|count| &count.times);
            prop_assert!(times.all(|time| start <= time.nanos && time.nanos + time.value as i64 <= end));
        }
    }
}
