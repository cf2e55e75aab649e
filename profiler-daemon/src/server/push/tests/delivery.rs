//! A real store and a real socket, with windows that are made up so that no test waits for one.

use profiler_model::examples::{PERIOD, at, process, seen};
use profiler_model::{ProfileType, Slice};
use profiler_store as store;

use super::receiver::{Received, Receiver, SILENCE};
use super::*;
use crate::server::push::worker::MAX_ATTEMPTS;

const QUICK: Backoff =
    Backoff { jitter: Duration::ZERO, first_retry: Duration::from_millis(2), longest_retry: Duration::from_millis(20) };
/// Only a failing test waits it out.
const TIMEOUT: Duration = Duration::from_secs(120);

struct Node {
    store: Store,
    pushers: Pushers,
    directory: tempfile::TempDir,
}

fn to(protocol: Protocol, receiver: &Receiver) -> Destination {
    Destination { protocol, url: receiver.url.clone(), credentials: Credentials::default() }
}

impl Node {
    fn start(destinations: Vec<Destination>) -> Self {
        Self::start_with(tempfile::tempdir().unwrap(), destinations, TIMEOUT * 2, 3600)
    }

    fn start_with(directory: tempfile::TempDir, destinations: Vec<Destination>, timeout: Duration, kept: u64) -> Self {
        let (path, retention) = (directory.path().to_owned(), Duration::from_secs(kept));
        let options = store::Options {
            directory: path,
            profile_type: ProfileType::CPU,
            period: PERIOD,
            retention,
            max_bytes: 1 << 30,
        };
        let store = Store::open(options).unwrap();
        let options = Options { destinations, origin: origin(&[]), ca_file: None, proxy: Some("none".into()), timeout };
        Self {
            pushers: Pushers::with_backoff(options, &[(ProfileType::CPU, store.clone())], QUICK).unwrap(),
            store,
            directory,
        }
    }

    /// Adds the window of this number, with a sample for each service.
    fn add(&self, number: i64, services: &[&str]) {
        let stacks = services.iter().zip(1..).map(|(name, pid)| seen(&process(pid, name), "main;work", 1)).collect();
        self.store.add_slice(Slice {
            profile_type: ProfileType::CPU,
            start: at(10 * number),
            end: at(10 * number + 10),
            stacks,
        });
    }

    fn stop(self) -> tempfile::TempDir {
        self.pushers.stop();
        self.store.close();
        self.directory
    }
}

#[track_caller]
fn wait_for_requests(receiver: &Receiver, count: usize) -> Vec<Received> {
    let started = Instant::now();
    while receiver.received().len() < count {
        assert!(started.elapsed() < TIMEOUT, "only {} requests came", receiver.received().len());
        std::thread::sleep(Duration::from_millis(5));
    }
    receiver.received()
}

/// For each request, the number of its window and how many profiles it holds.
fn contents(protocol: Protocol, requests: &[Received]) -> Vec<(i64, usize)> {
    let each = requests.iter().map(|request| decode(protocol, &request.body));
    each.map(|profiles| (((profiles[0].start / 1_000_000_000) as i64 - at(0).as_second()) / 10, profiles.len()))
        .collect()
}

fn windows(protocol: Protocol, requests: &[Received]) -> Vec<i64> {
    contents(protocol, requests).into_iter().map(|(window, _)| window).collect()
}

#[test]
fn a_failure_is_retried_a_refusal_is_skipped_and_an_idle_window_costs_no_request() {
    for protocol in BOTH {
        let receiver = Receiver::down();
        let node = Node::start(vec![to(protocol, &receiver)]);
        [0, 1, 3, 4].into_iter().for_each(|number| node.add(number, &["app"]));
        node.add(5, &[]);
        node.add(6, &["app"]);
        receiver.serve(&["503 x", "504 x", "302 x\r\nLocation: /login", "200 OK", "400 x", "429 x\r\nRetry-After: 1"]);
        let requests = wait_for_requests(&receiver, 9);
        assert_eq!(windows(protocol, &requests), [0, 0, 0, 0, 1, 3, 3, 4, 6]);
        assert!(requests[6].time - requests[5].time >= Duration::from_secs(1));
        assert!(requests.iter().all(|request| request.line == format!("POST {} HTTP/1.1", protocol.path())));
        assert_eq!(requests[0].headers["content-type"], protocol.media_type());
    }
}

#[test]
fn a_wrong_password_is_waited_out_unless_otlp_forbids_the_retry() {
    for (protocol, expected) in [(Protocol::Pyroscope, [0, 0, 0, 1]), (Protocol::Otlp, [0, 1, 2, 3])] {
        let receiver = Receiver::down();
        receiver.serve(&["401 x", "500 x"]);
        let node = Node::start(vec![to(protocol, &receiver)]);
        (0..4).for_each(|number| node.add(number, &["app"]));
        assert_eq!(windows(protocol, &wait_for_requests(&receiver, 4))[..4], expected);
    }
}

/// The windows of the first `count` requests, where window 0 always gets `answer`.
fn with_first_window_answered(protocol: Protocol, answer: &'static str, count: usize) -> Vec<i64> {
    let receiver = Receiver::down();
    let is_first = move |request: &Received| windows(protocol, std::slice::from_ref(request)) == [0];
    receiver.serve_with(move |_, request| if is_first(request) { answer } else { "200 OK" }.to_owned());
    let node = Node::start(vec![to(protocol, &receiver)]);
    (0..2).for_each(|number| node.add(number, &["app"]));
    windows(protocol, &wait_for_requests(&receiver, count)[..count])
}

#[test]
fn a_window_over_the_limit_on_series_is_given_up_at_once() {
    let answer = "429 x\r\n\r\n{\"message\": \"Maximum active series limit exceeded (5000/5000)\"}";
    for protocol in BOTH {
        assert_eq!(with_first_window_answered(protocol, answer, 2), [0, 1]);
    }
}

#[test]
fn a_window_that_keeps_failing_for_no_known_reason_is_given_up() {
    let expected = [vec![0; MAX_ATTEMPTS as usize], vec![1]].concat();
    for (protocol, answer) in
        [(Protocol::Otlp, "429 x"), (Protocol::Pyroscope, "429 x"), (Protocol::Pyroscope, "500 x")]
    {
        assert_eq!(with_first_window_answered(protocol, answer, expected.len()), expected, "{protocol} {answer}");
    }
}

#[test]
fn an_outage_or_a_rate_limit_is_waited_out_however_often_it_is_met() {
    for answer in ["503 x", "429 x\r\nRetry-After: 0", "429 x\r\n\r\npush rate limit (4.0 MiB) exceeded"] {
        for protocol in BOTH {
            assert_eq!(with_first_window_answered(protocol, answer, 30), [0; 30], "{protocol} {answer}");
        }
    }
}

#[test]
fn a_request_that_is_larger_than_a_rate_limits_burst_is_halved() {
    let receiver = Receiver::down();
    receiver.serve_with(|_, request| {
        if decode_otlp(&request.body).len() > 1 { "429 x\r\n\r\npush rate limit exceeded" } else { "200 OK" }.to_owned()
    });
    let node = Node::start(vec![to(Protocol::Otlp, &receiver)]);
    node.add(0, &["a", "b"]);
    node.add(1, &["a"]);
    let expected = [vec![(0, 2); MAX_ATTEMPTS as usize], vec![(0, 1), (0, 1), (1, 1)]].concat();
    assert_eq!(contents(Protocol::Otlp, &wait_for_requests(&receiver, expected.len())), expected);
}

#[test]
fn a_request_that_gets_no_answer_is_given_up_and_repeated() {
    let (receiver, timeout) = (Receiver::down(), Duration::from_millis(300));
    receiver.serve(&[SILENCE]);
    let node = Node::start_with(tempfile::tempdir().unwrap(), vec![to(Protocol::Otlp, &receiver)], timeout, 3600);
    node.add(0, &["app"]);
    assert_eq!(windows(Protocol::Otlp, &wait_for_requests(&receiver, 2))[..2], [0, 0]);
}

#[test]
fn a_silent_destination_holds_up_neither_the_other_nor_the_exit_and_its_repeat_has_the_same_ids() {
    let (silent, sound) = (Receiver::down(), Receiver::down());
    silent.serve(&[SILENCE]);
    sound.serve(&[]);
    let node = Node::start(vec![to(Protocol::Otlp, &silent), to(Protocol::Pyroscope, &sound)]);
    node.add(0, &["a", "b"]);
    wait_for_requests(&silent, 1);
    (1..3).for_each(|number| node.add(number, &["a"]));
    assert_eq!(windows(Protocol::Pyroscope, &wait_for_requests(&sound, 3)), [0, 1, 2]);

    let _node = Node::start_with(node.stop(), vec![to(Protocol::Otlp, &silent)], TIMEOUT, 3600);
    let requests = wait_for_requests(&silent, 4);
    assert_eq!(windows(Protocol::Otlp, &requests), [0, 0, 1, 2]);
    let ids = |request: &Received| Vec::from_iter(decode_otlp(&request.body).into_iter().map(|profile| profile.id));
    assert_eq!(ids(&requests[0]), ids(&requests[1]));
    assert_ne!(ids(&requests[2]), ids(&requests[3]));
}

#[test]
fn another_url_is_a_new_destination_and_a_stop_closes_the_open_window() {
    let (old, new) = (Receiver::down(), Receiver::down());
    new.serve(&[]);
    let node = Node::start(vec![to(Protocol::Otlp, &old)]);
    node.add(0, &["app"]);
    let Node { store, pushers, directory: _kept } =
        Node::start_with(node.stop(), vec![to(Protocol::Otlp, &new)], TIMEOUT, 3600);
    store.add_slice(Slice {
        profile_type: ProfileType::CPU,
        start: at(10),
        end: at(11),
        stacks: vec![seen(&process(1, "app"), "main", 1)],
    });
    // As `stop` does, but with all the time that a busy machine needs.
    store.close_window().unwrap();
    pushers.wakeups[0].close(Instant::now() + TIMEOUT);
    assert_eq!(pushers.running.recv_timeout(TIMEOUT), Err(mpsc::RecvTimeoutError::Disconnected));
    assert_eq!(windows(Protocol::Otlp, &new.received()), [1]);
}

#[test]
fn a_request_that_is_too_large_is_halved_and_no_half_is_repeated() {
    for protocol in BOTH {
        let receiver = Receiver::down();
        receiver.serve(&["413 x", "200 OK", "503 x", "413 x", "413 x"]);
        let node = Node::start(vec![to(protocol, &receiver)]);
        node.add(0, &["a", "b", "c", "d"]);
        node.add(1, &["a"]);
        let expected = [(0, 4), (0, 2), (0, 2), (0, 2), (0, 1), (0, 1), (1, 1)];
        assert_eq!(contents(protocol, &wait_for_requests(&receiver, 7)), expected);
    }
}

#[test]
fn a_throttled_pyroscope_is_sent_one_series_at_a_time() {
    let receiver = Receiver::down();
    receiver.serve(&["429 x", "200 OK", "429 x", "429 x"]);
    let node = Node::start(vec![to(Protocol::Pyroscope, &receiver)]);
    (0..2).for_each(|number| node.add(number, &["a", "b"]));
    let expected = [(0, 2), (0, 1), (0, 1), (0, 1), (0, 1), (1, 2)];
    assert_eq!(contents(Protocol::Pyroscope, &wait_for_requests(&receiver, 6)), expected);
}

#[test]
fn a_window_waits_out_an_outage_only_until_it_expires() {
    let receiver = Receiver::down();
    let is_first = |request: &Received| windows(Protocol::Otlp, std::slice::from_ref(request)) == [0];
    receiver.serve_with(move |_, request| if is_first(request) { "503 x" } else { "200 OK" }.to_owned());
    let node = Node::start_with(tempfile::tempdir().unwrap(), vec![to(Protocol::Otlp, &receiver)], TIMEOUT, 25);
    node.add(0, &["app"]);
    wait_for_requests(&receiver, 2);
    (1..4).for_each(|number| node.add(number, &["app"]));
    let started = Instant::now();
    while !windows(Protocol::Otlp, &receiver.received()).ends_with(&[0, 1, 2, 3]) {
        assert!(started.elapsed() < TIMEOUT, "the later windows never came");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_secret_is_read_again_for_each_request() {
    let (receiver, file) = (Receiver::down(), tempfile::NamedTempFile::new().unwrap());
    receiver.serve(&[]);
    std::fs::write(&file, "\u{feff}old\r\n").unwrap();
    let credentials = Credentials { token_file: Some(file.path().into()), ..Credentials::default() };
    let node = Node::start(vec![Destination { credentials, ..to(Protocol::Otlp, &receiver) }]);
    node.add(0, &["app"]);
    wait_for_requests(&receiver, 1);
    std::fs::write(&file, "new").unwrap();
    node.add(1, &["app"]);
    let requests = wait_for_requests(&receiver, 2);
    assert_eq!([0, 1].map(|number| &requests[number].headers["authorization"]), ["Bearer old", "Bearer new"]);
}

#[test]
fn backoff_doubles_up_to_a_limit_and_is_never_the_same() {
    let (backoff, seconds) = (Backoff::default(), Duration::from_secs_f64);
    for (failures, longest) in [(0, 1.0), (1, 2.0), (4, 16.0), (5, 30.0), (u32::MAX, 30.0)] {
        assert!((seconds(longest / 2.0)..=seconds(longest)).contains(&backoff.retry(failures, None)), "{failures}");
    }
    assert!((seconds(90.0)..=seconds(90.5)).contains(&backoff.retry(0, Some(seconds(90.0)))));
    assert!((0..8).any(|_| backoff.retry(9, None) != backoff.retry(9, None)));
}
