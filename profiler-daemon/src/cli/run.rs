//! `profilerd run`: the daemon.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use profiler_model::{CrashReport, ProfileType, Slice, ThreadDump};
use profiler_store::{self as store, History, Store};
use profiler_support::footprint;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::args::{Kubernetes, Run};
use super::sampling;
use crate::host::signals::Signals;
use crate::host::{self, systemd};
use crate::labels::Labeler;
use crate::labels::kubernetes::{self, PodWatch, Rules};
use crate::pipeline::{self, DumpError, Handle, Pipeline, Sink};
use crate::server::http;
use crate::server::push::Pushers;

/// HTTP and timers need little, and a thread for each core would cost memory on a large host.
const RUNTIME_THREADS: usize = 2;
/// How long a query that is still running may hold up the exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// The least that the flags for sizes take.
const MIN_STORE_BYTES: u64 = 1 << 20;

pub fn run(arguments: Run) -> Result<()> {
    let signals = Signals::block();
    footprint::keep_heap_small();
    host::raise_descriptor_limit();
    let mut options = sampling::options(&arguments.sampling, Some(arguments.data_dir.clone()))?;
    let collects = |part| arguments.types.iter().any(|it| it.includes(part));
    if collects(ProfileType::OFF_CPU) {
        sampling::add_off_cpu(&arguments.sampling, &mut options)?;
    }
    let collects_cpu = collects(ProfileType::CPU);
    sampling::add_default_budgets(&arguments.sampling, &mut options);
    host::usage::register()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(RUNTIME_THREADS)
        .thread_name("async")
        .enable_all()
        .build()
        .context("cannot start threads")?;

    let server_options = arguments.access.options(arguments.listen, Some(arguments.data_dir.clone()))?;
    let pushed_types = arguments.push.types(collects)?;
    let push = arguments.push.options(arguments.kubernetes.kubernetes_node.clone())?;
    let pod_watch = pod_watch(arguments.kubernetes, &mut options, &runtime)?;
    let of_cpu = store::Options {
        directory: arguments.data_dir.clone(),
        profile_type: ProfileType::CPU,
        period: sampling::period_nanos(options.frequency),
        retention: arguments.retention,
        max_bytes: arguments.retention_size,
    };
    let of_waits = options.off_cpu.map(|_| off_cpu_store(&of_cpu, arguments.off_cpu_retention_size));
    let history = History::new(Store::open(of_cpu)?, collects_cpu, of_waits.map(Store::open).transpose()?);
    let server = http::Server::bind(server_options)?;
    let pushed: Vec<_> = pushed_types.into_iter().filter_map(|it| Some((it, history.store(it)?.clone()))).collect();
    let pushers = Pushers::start(push, &pushed)?;

    let (frequency, labeler) = (options.frequency, Arc::clone(&options.labeler));
    let pipeline = Pipeline::start(options, history.clone())?;
    let handle = pipeline.handle();
    host::log_limits(arguments.sampling.kernel.allow_unsafe_kernel);
    sampling::log_excess_memory(&arguments.sampling);
    if let Some(watch) = pod_watch {
        runtime.spawn(watch.run());
        let handle = handle.clone();
        kubernetes::follow_cgroups(labeler, move |filter| handle.set_cgroup_filter(filter))?;
    }
    runtime.spawn(systemd::feed_watchdog({
        let handle = handle.clone();
        move |max_stall| handle.fault(max_stall)
    }));
    tracing::info!("sampling at {frequency} Hz; the web page and the API are listening on {}", server.url());
    systemd::ready(&format!("Listening on {}", server.url()));
    footprint::release_start_up();

    let served =
        runtime.block_on(server.serve(http::Source::Daemon(history.clone(), Arc::new(handle)), told_to_stop(signals)));
    pipeline.stop();
    pushers.stop();
    history.stores().for_each(Store::close);
    runtime.shutdown_timeout(EXIT_TIMEOUT);
    served.inspect(|()| tracing::info!("stopped"))
}

/// Its share of the disk comes on top, so that turning it on thins no CPU time.
fn off_cpu_store(of_cpu: &store::Options, max_bytes: Option<u64>) -> store::Options {
    let (profile_type, quarter) = (ProfileType::OFF_CPU, (of_cpu.max_bytes / 4).max(MIN_STORE_BYTES));
    let (directory, period) = (of_cpu.directory.join(profile_type.name), profile_type.period(of_cpu.period));
    store::Options { directory, profile_type, period, max_bytes: max_bytes.unwrap_or(quarter), ..*of_cpu }
}

/// Also puts the rules on pods into `options`, so that they hold from the first sample.
fn pod_watch(flags: Kubernetes, options: &mut pipeline::Options, runtime: &Runtime) -> Result<Option<PodWatch>> {
    let rules = Rules {
        include_namespaces: flags.include_namespace,
        include_pods: flags.include_pod,
        exclude_namespaces: flags.exclude_namespace,
        exclude_pods: flags.exclude_pod,
    };
    let Some(node) = flags.kubernetes_node else {
        ensure!(rules.is_empty(), "including or excluding pods takes the API server; add --kubernetes-node NAME");
        return Ok(None);
    };
    options.labeler = Arc::new(Labeler::new(rules));
    options.cgroup_filter = kubernetes::pod_filter(&options.labeler);
    runtime.block_on(PodWatch::new(&node, Arc::clone(&options.labeler))).map(Some)
}

async fn told_to_stop(signals: Signals) {
    let (sender, receiver) = oneshot::channel::<()>();
    std::thread::spawn(move || {
        while !signals.wait_for_stop(Duration::from_secs(3600)) {}
        drop(sender);
    });
    let _ = receiver.await;
    systemd::stopping();
}

impl Sink for History {
    fn slice(&mut self, slice: Slice) {
        self.add_slice(slice);
    }

    fn crash(&mut self, report: CrashReport) {
        self.add_crash(report);
    }
}

impl http::Live for Handle {
    fn flush(&self, profile_type: ProfileType) -> oneshot::Receiver<()> {
        Handle::flush(self, profile_type)
    }

    fn dump_threads(&self, pid: u32) -> oneshot::Receiver<Result<ThreadDump, DumpError>> {
        Handle::dump_threads(self, pid)
    }

    fn fault(&self, max_stall: Duration) -> Option<String> {
        Handle::fault(self, max_stall)
    }
}
