//! Damage costs only what it hits, and answers say what that was.

use std::fs;
use std::os::unix::fs::FileExt;

use profiler_model::examples::{crash, process};
use profiler_model::{Loss, Missing};

use super::*;
use crate::db::blobs::{Key, Part};

const RUNS: i64 = 4;
const WINDOWS: i64 = 3;

fn program(window: i64) -> Arc<ProcessInfo> {
    process(window as u32 + 1, &format!("program{window}"))
}

/// The bytes of a history of some runs, in which each window has a program of its own, and each window's stacks.
fn sound_history() -> (Vec<u8>, Vec<String>) {
    let directory = scratch();
    for run in 0..RUNS {
        let store = Store::open(options(directory.path())).unwrap();
        for window in run * WINDOWS..(run + 1) * WINDOWS {
            add_window(&store, 10 * window, varied(&program(window), 1 << window, 0));
        }
        store.add_crash(crash(&program(run), 0, &format!("fault{run};main")));
        store.close();
    }
    let bytes = fs::read(directory.path().join("history.db")).unwrap();
    let store = Store::open(options(directory.path())).unwrap();
    (bytes, (0..RUNS * WINDOWS).map(|window| stacks(&store, &between(10 * window, 10 * window + 10))).collect())
}

/// Opens damaged bytes, and returns how many windows are not whole. It fails for any answer that is wrong in silence.
fn windows_lost(damaged: &[u8], sound: &[String], what: &str) -> usize {
    let directory = scratch();
    fs::write(directory.path().join("history.db"), damaged).unwrap();
    let store = Store::open(options(directory.path())).unwrap();
    let is_lost = |&window: &i64| {
        let found = profile(&store, &between(10 * window, 10 * window + 10));
        let is_whole = folded(&found) == sound[window as usize];
        assert!(is_whole || !found.missing.is_empty(), "{what}: window {window} changed in silence");
        !is_whole
    };
    let lost = (0..RUNS * WINDOWS).filter(is_lost).count();
    add_window(&store, HOUR, vec![seen(&process(99, "after"), "main", 1)]);
    assert_eq!(store.status().unwrap().fault, None, "{what}");
    assert_eq!(stacks(&store, &selecting(Field::Comm, "after")), "after;main 1\n", "{what}");
    let kept = set_aside(directory.path());
    assert!(kept.len() <= 1 && kept.iter().all(|path| fs::read(path).unwrap() == damaged), "{what}");
    assert!(lost == 0 || kept.len() == 1, "{what}");
    lost
}

fn flipped(bytes: &[u8], offset: usize, bit: u32) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[offset] ^= 1 << bit;
    bytes
}

#[test]
fn a_flipped_bit_costs_at_most_the_names_of_one_run_and_never_in_silence() {
    let ((bytes, sound), mut random) = (sound_history(), StdRng::seed_from_u64(16));
    let used = Vec::from_iter((100..bytes.len()).filter(|&offset| bytes[offset] != 0));
    for _ in 0..150 {
        let (offset, bit) = (used[random.random_range(0..used.len())], random.random_range(0..8));
        let what = format!("bit {bit} of byte {offset}");
        assert!(windows_lost(&flipped(&bytes, offset, bit), &sound, &what) <= WINDOWS as usize, "{what}");
    }
}

#[test]
fn a_flipped_bit_in_the_header_costs_nothing() {
    let (bytes, sound) = sound_history();
    // A higher `user_version` is a newer release's.
    for offset in (0..100).filter(|offset| !(60..64).contains(offset)) {
        let what = format!("byte {offset}");
        assert_eq!(windows_lost(&flipped(&bytes, offset, offset as u32 % 8), &sound, &what), 0, "{what}");
    }
    for (offset, bit) in [(18, 2), (47, 4), (63, 1)] {
        assert_eq!(windows_lost(&flipped(&bytes, offset, bit), &sound, &format!("byte {offset}")), 0);
    }
}

#[test]
fn a_page_of_zeros_or_a_lost_end_costs_only_its_own_rows() {
    let (bytes, sound) = sound_history();
    let zeroed = |page: usize| [&bytes[..page * 4096], &[0; 4096], &bytes[(page + 1) * 4096..]].concat();
    let lost = Vec::from_iter(
        (0..bytes.len() / 4096).map(|page| windows_lost(&zeroed(page), &sound, &format!("page {page}"))),
    );
    assert!(lost[0] == 0 && lost.iter().all(|&lost| lost < sound.len() * 2 / 3), "{lost:?}");
    assert!((1..=WINDOWS as usize).contains(&windows_lost(&bytes[..bytes.len() - 5_000], &sound, "the end")));
    assert_eq!(windows_lost(&[0xa5; 20_000], &sound, "no database"), sound.len());
}

/// Changes a blob of a running store behind SQLite's back.
fn spoil(directory: &Path, key: Key) {
    let db = rusqlite::Connection::open(directory.join("history.db")).unwrap();
    db.execute("UPDATE blobs SET data = CAST(x'ff' || data AS BLOB) WHERE id = ?", [key.0]).unwrap();
}

#[test]
fn damage_that_a_query_finds_is_salvaged_and_named_in_answers_about_its_time() {
    let (directory, app, other) = (scratch(), process(1, "app"), process(2, "other"));
    let store = Store::open(options(directory.path())).unwrap();
    (0..3).for_each(|window| add_window(&store, 10 * window, vec![seen(&app, "main", 1), seen(&other, "main", 2)]));
    store.status().unwrap();
    let windows = rows(directory.path(), Table::Windows);
    spoil(directory.path(), windows[0].key(Part::Index));
    spoil(directory.path(), windows[1].key(Part::Block(0)));

    let all = profile(&store, &everything());
    assert_eq!(folded(&all), "app;[damaged] 1\napp;main 1\nother;main 4\n");
    let missing = [(Loss::Samples, 0), (Loss::Frames, 10)].map(|(what, from)| Missing {
        what,
        from: at(from),
        to: at(from + 10),
    });
    assert_eq!((&all.missing[..], set_aside(directory.path()).len()), (&missing[..], 1));
    assert_eq!(profile(&store, &between(20, 30)).missing, []);
    store.close();
    let store = Store::open(options(directory.path())).unwrap();
    assert_eq!(store.read(|history| history.processes(&between(0, 10), 9)).unwrap().missing, missing[..1]);

    let archive = Archive::new(vec![Saved::history(&set_aside(directory.path())[0]).unwrap()]).unwrap();
    let saved =
        archive.read(ProfileType::CPU, &Cancel::default(), |history| history.profile(&everything())).unwrap().answer;
    assert_eq!((folded(&saved), saved.missing), (folded(&all), all.missing));
}

#[test]
fn windows_that_are_only_in_a_damaged_log_are_salvaged() {
    let (directory, copy) = (scratch(), scratch());
    let store = Store::open(options(directory.path())).unwrap();
    add_window(&store, 0, vec![seen(&process(1, "app"), "main", 1)]);
    // A query that is running keeps later windows from the file itself.
    let reader = store.ask(Writer::snapshot).unwrap();
    (1..4).for_each(|window| add_window(&store, 10 * window, vec![seen(&process(1, "app"), "main", 1)]));
    store.status().unwrap();
    for name in ["history.db", "history.db-wal"] {
        fs::copy(directory.path().join(name), copy.path().join(name)).unwrap();
    }
    drop(reader);
    fs::File::options().write(true).open(copy.path().join("history.db-wal")).unwrap().write_all_at(b"!", 200).unwrap();
    let store = Store::open(options(copy.path())).unwrap();
    assert_eq!((stacks(&store, &everything()), set_aside(copy.path()).len()), ("app;main 4\n".into(), 1));
}

#[test]
fn a_salvage_that_was_killed_is_begun_again_or_finished() {
    let ((bytes, sound), directory) = (sound_history(), scratch());
    for (original, copy) in [(Some(&bytes[..]), &bytes[..5_000]), (None, &bytes[..])] {
        fs::write(directory.path().join("history.db.new"), copy).unwrap();
        let file = directory.path().join("history.db");
        original.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
        let store = Store::open(options(directory.path())).unwrap();
        assert_eq!(stacks(&store, &between(0, 10)), sound[0]);
        store.close();
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
