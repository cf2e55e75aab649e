//! Runs `web/tests` in a browser, against the history that those tests describe.

use std::process::Command;

use profiler_model::examples::{crash, frame, process, profile, seen, timed, unnamed};
use profiler_model::{
    Allocation, CrashReport, DumpedThread, FrameKind, Location, MemoryLimit, OomKill, Outcome, ProcessInfo,
    ThreadState, label,
};

use super::*;

const HOSTILE: &str = "<script>window.hacked=1</script><img src=x onerror=window.hacked=1>";
const POD_UID: &str = "0a1b2c3d-0000-4000-8000-123456789abc";
const CONTAINER_ID: &str = "feedfacecafe0123456789abcdef0123456789abcdef0123456789abcdef0123";

fn write_history(daemon: &Daemon) {
    let (db, web, hostile) = (process(1, "db"), process(2, "web"), process(3, HOSTILE));
    for start in (0..600).step_by(10) {
        let mut stacks = vec![
            seen(&db, "main;query;scan+compare", 300),
            seen(&db, "main;query;k:sys_read", 100),
            seen(&web, "main;vm:eval;py:render;j:template", 150),
            seen(&web, "[truncated: budget];gzip", 50),
            seen(&hostile, HOSTILE, 20),
        ];
        stacks.extend((start >= 300).then(|| seen(&db, "main;vacuum", 200)));
        daemon.add_window(start, stacks);
    }
    daemon.store.add_crash(crash(&db, 600, "free_page+unlink;vacuum;main"));
    daemon.store.add_crash(crash(&hostile, 590, HOSTILE));
    daemon.add_window(600, vec![]);

    // Five levels of ten calls each make 100,000 distinct stacks.
    let calls: Vec<_> =
        (0..50).map(|n| Arc::new(Location::named(FrameKind::Native, format!("level{}_{}", n / 10, n % 10)))).collect();
    let one = seen(&process(4, "wide"), "main", 1);
    let stack =
        |n: usize| (0..5).map(|level| calls[10 * level + n / 10_usize.pow(level as u32) % 10].clone()).collect();
    daemon.add_window(1_000, (0..100_000).map(|n| StackCount { stack: stack(n), ..one.clone() }).collect());
    daemon.add_window(1_500, super::detail::many_stacks());
    let deep = std::iter::repeat_n(frame("down"), 5_000).chain([frame("bottom")]).collect();
    daemon.add_window(2_000, vec![StackCount { stack: deep, ..one }]);
}

/// Programs whose profiles are easily misread.
fn write_hard_cases(daemon: &Daemon) {
    let labelled = |pid, comm, labels: &[(&'static str, &str)]| {
        let labels = labels.iter().map(|&(key, value)| (key, value.to_owned())).collect();
        Arc::new(ProcessInfo { labels, ..(*process(pid, comm)).clone() })
    };
    let in_pod = [
        (label::POD, "shop-1"),
        (label::POD_UID, POD_UID),
        (label::CONTAINER, "cart"),
        (label::CONTAINER_ID, CONTAINER_ID),
    ];
    let (app, cart) = (process(1, "loader"), labelled(2, "Cart Server", &in_pod));
    let proxy = labelled(3, "proxy", &[(label::POD, "shop-1"), (label::CONTAINER, "sidecar")]);
    let long =
        Arc::new(ProcessInfo { exe: "/opt/payment-gateway-worker".into(), ..(*process(4, "payment-gateway")).clone() });
    let stacks = vec![
        seen(&app, "py:run@/srv/app.py:10;py:load@/srv/a.py:3", 150),
        seen(&app, "py:run@/srv/app.py:20;py:load@/srv/b.py:4", 100),
        seen(&app, "py:run@/srv/app.py:20;py:parse@/srv/b.py:9", 100),
        seen(&app, "py:run@/srv/app.py:30", 50),
        seen(&cart, "main;checkout", 300),
        seen(&proxy, "main;relay", 200),
        seen(&long, "main;charge", 100),
    ];
    daemon.add_window(0, stacks);

    let (v1, v2) = (process(5, "v1"), process(6, "v2"));
    daemon.add_window(100, vec![seen(&v1, "main@/1/m.c;work@/1/m.c", 100), seen(&v2, "main@/2/m.c;work@/2/m.c", 300)]);
    for (start, build_id, offset) in [(200, "aa", 0x10), (210, "bb", 0x20)] {
        let stack = [unnamed("bare", build_id, 0x10), unnamed("bare", build_id, offset)].into();
        daemon.add_window(start, vec![StackCount { stack, ..seen(&process(7, "bare"), "main", 100) }]);
    }

    daemon.add_window(290, vec![seen(&app, "main;vm:eval;py:run", 10)]);
    let wide = format!("{}::fault", ["ns::Template<Argument>"; 20].join("::"));
    for time in [300, 301] {
        daemon.store.add_crash(crash(
            &app,
            time,
            &format!("{wide};vm:eval+dispatch;py:run;{}main", "deep;deeper;".repeat(40)),
        ));
    }
    daemon.store.add_crash(crash(&proxy, 302, &format!("relay;{}main", "hop;".repeat(80))));
    daemon.add_window(310, vec![]);
}

/// Runs one file of `web/tests`.
fn browse(daemon: &Daemon, file: &str, browser: &str) {
    let output = Command::new("node")
        .args(["--test", "--test-reporter=spec", &format!("tests/{file}.test.js")])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web"))
        .env("TEST_BROWSER", browser)
        .env("TEST_PORT", daemon.address.port().to_string())
        .env("TEST_START", at(0).as_second().to_string())
        .env("TEST_TOKEN", TOKEN)
        .env("TEST_HOSTILE", HOSTILE)
        .env("TMPDIR", daemon.directory.path())
        .output()
        .expect("node is installed");
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{report}");
    assert!(
        output.status.success(),
        "`cargo xtask test` installs the browsers and runs `npm ci` in profiler-daemon/web"
    );
}

fn with_history(write: fn(&Daemon)) -> Daemon {
    let daemon = Daemon::start();
    write(&daemon);
    daemon
}

#[test]
fn the_page_works_in_chromium() {
    browse(&with_history(write_history), "page", "chromium");
}

#[test]
fn speedscope_imports_our_file() {
    browse(&with_history(write_history), "speedscope", "chromium");
}

#[test]
fn the_page_does_not_mislead() {
    browse(&with_history(write_hard_cases), "answers", "chromium");
}

#[test]
fn the_pages_controls_act_on_what_is_shown() {
    browse(&with_history(write_hard_cases), "controls", "chromium");
}

#[test]
#[ignore = "needs Firefox"]
fn the_page_works_in_firefox() {
    browse(&with_history(write_history), "page", "firefox");
    browse(&with_history(write_hard_cases), "answers", "firefox");
}

#[test]
fn the_page_shows_rolled_up_history() {
    let (mut daemon, db) = (Daemon::start(), process(1, "db"));
    // The time between two runs ages what the earlier one wrote.
    for (from, seconds) in [(0, 1_200), (22 * 3_600, 120), (26 * 3_600, 30)] {
        daemon = daemon.restart();
        for start in (from..from + seconds).step_by(10) {
            daemon.add_window(start, vec![seen(&db, &format!("main;minute{}", (start - from) / 60), 100)]);
        }
    }
    browse(&daemon, "rolled-up", "chromium");
}

#[test]
fn the_page_goes_down_to_a_tenth_of_a_second_and_to_one_thread() {
    let (daemon, db, web) = (Daemon::start(), process(1, "db"), process(2, "web"));
    let stall = StackCount { thread: "flusher".into(), ..timed(&db, "main;stall", 11, (12_300..12_600).step_by(10)) };
    for (start, other) in [(0, timed(&web, "main;render+escape", 20, (0..500).step_by(10))), (10, stall)] {
        let steady = timed(&db, "main;steady", 10, (start * 1_000..(start + 10) * 1_000).step_by(10));
        daemon.add_window(start, vec![steady, other]);
    }
    browse(&daemon, "exact", "chromium");
}

#[test]
fn the_page_shows_waits_thread_dumps_and_oom_kills() {
    let (daemon, app) = (Daemon::start(), process(1, "app"));
    [0, 10].into_iter().for_each(|start| super::waits::write_waits(&daemon, start));
    let (pool, asleep) = ("pool;k:futex_wait", ThreadState::Sleeping);
    let threads = [(2, "pool", asleep, pool), (1, HOSTILE, ThreadState::Running, "main"), (3, "pool", asleep, pool)];
    let threads = threads.map(|(tid, name, state, stack)| {
        let stack = seen(&app, stack, 1).stack;
        DumpedThread { tid, name: name.into(), state, outcome: Outcome::Complete, stack }
    });
    *daemon.pipeline.dump.lock() = Some(ThreadDump { time: at(20), process: app.clone(), threads: threads.into() });
    let frames = crash(&app, 0, "k:out_of_memory;grow;main").frames;
    let allocation = Some(Allocation { pid: 9, comm: "sidecar".into(), tid: 9, thread: "sidecar".into(), frames });
    let limit = Some(MemoryLimit { cgroup: "/pod".into(), bytes: 64 << 20 });
    let oom = Some(Box::new(OomKill { cgroup: "/pod/app".into(), limit, allocation, ..OomKill::default() }));
    daemon.store.add_crash(CrashReport { signal: "SIGKILL".into(), oom, ..crash(&app, 19, "query;main") });
    browse(&daemon, "waits", "chromium");
}

#[test]
fn the_page_shows_saved_files() {
    let saved = |start, comm, samples| {
        let mut profile = profile(vec![seen(&process(samples as u32, comm), "main", samples)]);
        (profile.start, profile.end) = (at(start), at(start + 45));
        profiler_store::Saved::profile(&profile).unwrap()
    };
    let archive = profiler_store::Archive::new(vec![saved(3, "old", 100), saved(3_600, "new", 200)]).unwrap();
    browse(&Daemon::start().serving(Source::Files(Arc::new(archive))), "saved", "chromium");
}

#[test]
fn the_page_follows_the_present() {
    let (daemon, db) = (Daemon::start(), process(1, "db"));
    std::thread::scope(|scope| {
        let browsing = scope.spawn(|| browse(&daemon, "live", "chromium"));
        let mut start = jiff::Timestamp::now();
        while !browsing.is_finished() {
            std::thread::sleep(Duration::from_millis(200));
            let end = jiff::Timestamp::now();
            daemon.store.add_crash(CrashReport { time: end, ..crash(&db, 0, "free;main") });
            let stacks = vec![seen(&db, "main;scan;compare", 10)];
            daemon.store.add_slice(Slice { profile_type: ProfileType::CPU, start, end, stacks });
            start = end;
        }
    });
}
