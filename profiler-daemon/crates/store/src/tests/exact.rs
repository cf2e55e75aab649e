//! Ranges that cut windows, steps below a window, and single threads.

use jiff::SignedDuration;

use super::*;
use profiler_model::examples::{process, seen, timed};

const MILLI: i64 = 1_000_000;

fn exactly(from_millis: i64, to_millis: i64) -> Query {
    let [from, to] = [from_millis, to_millis].map(|millis| at(0) + SignedDuration::from_millis(millis));
    Query { range: Range { from, to }, selector: Selector::default(), exact: true, hides_idle: false }
}

/// Each window has a sample of thread 1 every 100 ms. Thread 2 has the same name, and stalls from 4.2 s to 4.5 s.
fn add_windows(store: &Store, starts: impl Iterator<Item = i64>) {
    let app = process(1, "app");
    for start in starts {
        let steady = timed(&app, "main;steady", 1, (0..100).map(|step| start * 1_000 + step * 100));
        let stall = timed(&app, "main;stall", 2, (0..30).map(|step| start * 1_000 + 4_200 + step * 10));
        add_window(store, start, vec![steady, stall]);
    }
}

/// The stacks, the range in seconds, and whether that was widened.
fn answer(store: &Store, query: &Query) -> (String, [f64; 2], bool) {
    let found = store.read(|history| history.profile(query)).unwrap();
    let range = [found.range.from, found.range.to].map(|time| time.duration_since(at(0)).as_secs_f64());
    (folded(&found.answer), range, found.is_widened)
}

#[test]
fn an_exact_range_has_just_its_own_samples_also_after_a_restart() {
    let directory = scratch();
    let store = Store::open(options(directory.path())).unwrap();
    add_windows(&store, [0, 10, 20].into_iter());
    store.close();
    let store = Store::open(options(directory.path())).unwrap();
    // This window stays open.
    let last = timed(&process(1, "app"), "main;last", 1, [30_100, 30_900]);
    store.add_slice(profiler_model::examples::slice(30, vec![last]));

    let stall = exactly(14_200, 14_500);
    assert_eq!(answer(&store, &stall), ("app;main;stall 30\napp;main;steady 3\n".into(), [14.2, 14.5], false));
    let whole_window = ("app;main;stall 30\napp;main;steady 100\n".into(), [10.0, 20.0], true);
    assert_eq!(answer(&store, &Query { exact: false, ..stall.clone() }), whole_window);
    assert_eq!(answer(&store, &exactly(4_400, 30_500)).0, "app;main;last 1\napp;main;stall 70\napp;main;steady 256\n");
    let processes = store.read(|history| history.processes(&stall, 9)).unwrap();
    assert_eq!((processes.answer.total.count.samples, processes.recorded_seconds), (33, 0.3));
}

#[test]
fn only_the_end_of_a_range_that_is_too_old_is_widened() {
    let directory = scratch();
    let store = Store::open(options(directory.path())).unwrap();
    add_windows(&store, (0..200).map(|window| 10 * window));
    let fifteen_minutes = exactly(1_095_000, 1_995_000);
    assert_eq!(store.read(|history| history.timed_profile(&fifteen_minutes)).unwrap().answer.timed().len(), 90 * 130);

    let mut longer = exactly(15_000, 1_995_000);
    let (_, range, is_widened) = answer(&store, &longer);
    assert_eq!((range, is_widened), ([10.0, 1_995.0], true));
    let timeline = store.read(|history| history.timeline(&longer, Some(500 * MILLI), None)).unwrap();
    assert_eq!(timeline.answer.step_nanos, 10_000 * MILLI);
    assert!(matches!(store.read(|history| history.timed_profile(&longer)), Err(Error::NoSampleTimes)));
    longer.selector.add(Field::Tid, "2".into());
    assert!(matches!(store.read(|history| history.profile(&longer)), Err(Error::NoSampleTimes)));
}

#[test]
fn a_window_whose_samples_came_without_times_is_never_cut() {
    let directory = scratch();
    let store = Store::open(options(directory.path())).unwrap();
    add_window(&store, 0, vec![seen(&process(1, "app"), "main", 5), timed(&process(1, "app"), "main", 1, [9_000])]);
    assert_eq!(answer(&store, &exactly(1_000, 2_000)), ("app;main 6\n".into(), [0.0, 10.0], true));
}

#[test]
fn the_timeline_goes_down_to_100_ms_and_tells_threads_of_one_name_apart() {
    let directory = scratch();
    let store = Store::open(options(directory.path())).unwrap();
    add_windows(&store, [0, 10].into_iter());
    let timeline = |query| store.read(|history| history.timeline(&query, None, Some((Field::Tid, 8)))).unwrap().answer;
    let stall = timeline(exactly(14_000, 14_600));
    assert_eq!(stall.points.iter().map(|point| point.count.samples).collect::<Vec<_>>(), [1, 1, 11, 11, 11, 1]);
    assert!(stall.step_nanos == 100 * MILLI && stall.points.iter().all(|point| point.recorded_seconds == 0.1));
    let lines = stall.groups.iter().map(|(group, values)| (&*group.name, group.thread.as_deref(), values[2] / PERIOD));
    assert_eq!(lines.collect::<Vec<_>>(), [("2", Some("app"), 10), ("1", Some("app"), 1)]);
    let recorded = timeline(exactly(19_850, 20_100)).points.into_iter().map(|point| point.recorded_seconds);
    assert_eq!(recorded.collect::<Vec<_>>(), [0.05, 0.1, 0.0]);
    assert_eq!(stacks(&store, &selecting(Field::Tid, "2")), "app;main;stall 60\n");
}

#[test]
fn a_tap_selects_a_thread_by_its_id() {
    let directory = scratch();
    let store = Store::open(options(directory.path())).unwrap();
    let tap = store.tap(selecting(Field::Tid, "2").selector, true).unwrap();
    add_windows(&store, [0].into_iter());
    let profile = store.take(tap).unwrap();
    assert_eq!((folded(&profile).as_str(), profile.timed().len()), ("app;main;stall 30\n", 30));
}

#[test]
fn at_the_size_limit_times_give_way_before_windows_do() {
    let (directory, app) = (scratch(), process(1, "app"));
    let store = Store::open(Options { max_bytes: 1 << 20, ..options(directory.path()) }).unwrap();
    let mut random = 1_u32;
    for start in (0..50).map(|window| 10 * window) {
        let mut busy = timed(&app, "main", 1, (0..10_000).map(|step| start * 1_000 + step));
        for time in &mut busy.times {
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            time.tid = random >> 8;
        }
        add_window(&store, start, vec![busy]);
    }
    assert_eq!(stacks(&store, &everything()), "app;main 500000\n");
    assert_eq!([1_000, 491_000].map(|from| answer(&store, &exactly(from, from + 1)).2), [true, false]);
}
