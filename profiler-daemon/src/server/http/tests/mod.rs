//! The real server and store on loopback, with history that the tests write. The live tests add the kernel.

mod api;
mod detail;
mod limits;
mod page;
mod waits;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use profiler_model::examples::{PERIOD, at};
use profiler_model::{ProfileType, Slice, StackCount, ThreadDump};
use profiler_store::{History, Store};
use serde_json::Value;
use tokio::sync::oneshot;

use super::*;
use crate::pipeline::DumpError;

const TOKEN: &str = "open-sesame";

#[derive(Default)]
struct Pipeline {
    stalled_seconds: AtomicU64,
    flushes: AtomicU64,
    dump: parking_lot::Mutex<Option<ThreadDump>>,
}

impl Live for Pipeline {
    fn dump_threads(&self, pid: u32) -> oneshot::Receiver<Result<ThreadDump, DumpError>> {
        let (reply, answer) = oneshot::channel();
        reply.send(self.dump.lock().clone().ok_or(DumpError::NotSelected(pid))).unwrap();
        answer
    }

    fn flush(&self, _: ProfileType) -> oneshot::Receiver<()> {
        self.flushes.fetch_add(1, Ordering::Relaxed);
        oneshot::channel().1
    }

    fn fault(&self, max_stall: Duration) -> Option<String> {
        (self.stalled_seconds.load(Ordering::Relaxed) >= max_stall.as_secs()).then(|| "stalled".to_owned())
    }
}

struct Daemon {
    runtime: tokio::runtime::Runtime,
    address: SocketAddr,
    store: Store,
    off_cpu: Store,
    pipeline: Arc<Pipeline>,
    directory: tempfile::TempDir,
}

impl Daemon {
    fn start() -> Self {
        Self::start_in(tempfile::tempdir().unwrap())
    }

    /// Stops, and starts again with the same history.
    fn restart(self) -> Self {
        self.store.close();
        self.off_cpu.close();
        Self::start_in(self.directory)
    }

    fn start_in(directory: tempfile::TempDir) -> Self {
        let options = profiler_store::Options {
            directory: directory.path().join("data"),
            profile_type: ProfileType::CPU,
            period: PERIOD,
            retention: Duration::from_secs(7 * 86_400),
            max_bytes: 1 << 30,
        };
        let directory_of_waits = options.directory.join("off-cpu");
        let of_waits =
            profiler_store::Options { directory: directory_of_waits, profile_type: ProfileType::OFF_CPU, ..options };
        let (store, pipeline) = (Store::open(options).unwrap(), Arc::new(Pipeline::default()));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let off_cpu = Store::open(of_waits).unwrap();
        let source = Source::Daemon(History::new(store.clone(), true, Some(off_cpu.clone())), pipeline.clone());
        Self { runtime, address: ([127, 0, 0, 1], 0).into(), store, off_cpu, pipeline, directory }.serving(source)
    }

    /// Answers from `source` on a new port.
    fn serving(self, source: Source) -> Self {
        let token_file = self.directory.path().join("our token");
        std::fs::write(&token_file, TOKEN).unwrap();
        let server = Server::bind(Options {
            listen: ([127, 0, 0, 1], 0).into(),
            token: Some(TOKEN.into()),
            token_file: Some(token_file),
            data_dir: Some(self.directory.path().join("data")),
            tls: None,
        })
        .unwrap();
        let address = server.local_addr();
        self.runtime.spawn(server.serve(source, std::future::pending()));
        Self { address, ..self }
    }

    /// Adds the whole window that starts at `start`, and waits until the store has it.
    fn add_window(&self, start: i64, stacks: Vec<StackCount>) {
        self.store.add_slice(Slice { profile_type: ProfileType::CPU, start: at(start), end: at(start + 10), stacks });
        self.store.status().unwrap();
    }

    /// Asks with the token. `@N` in the path stands for the time `at(N)`.
    fn response(&self, path: &str) -> ureq::http::Response<ureq::Body> {
        let time = |part: &str| {
            let digits = part.find('&').unwrap_or(part.len());
            format!("{}{}", at(part[..digits].parse().unwrap()).as_second(), &part[digits..])
        };
        let path: String =
            path.split('@').enumerate().map(|(i, part)| if i == 0 { part.to_owned() } else { time(part) }).collect();
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let request =
            agent.get(format!("http://{}{path}", self.address)).header("authorization", format!("Bearer {TOKEN}"));
        request.call().unwrap()
    }

    fn get(&self, path: &str) -> (u16, String) {
        let mut response = self.response(path);
        (response.status().as_u16(), String::from_utf8_lossy(&response.body_mut().read_to_vec().unwrap()).into_owned())
    }

    #[track_caller]
    fn text(&self, path: &str) -> String {
        let (status, body) = self.get(path);
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }
}
