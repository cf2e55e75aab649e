//! Sends each closed window to Pyroscope or an OpenTelemetry collector. `docs/fleet.md` has the promises.
//!
//! The store is the queue, and each destination has a thread for each profile type that works through it.

mod answer;
mod batch;
mod client;
mod credentials;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod labels;
mod metrics;
mod names;
mod options;
mod otlp;
mod protocol;
mod pyroscope;
#[cfg(test)]
mod tests;
mod transport;
mod wait;
mod worker;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::client::Client;
pub use self::credentials::Credentials;
pub use self::labels::{Origin, StaticLabel};
pub use self::options::{Destination, Options};
pub use self::protocol::Protocol;
use profiler_model::ProfileType;
use profiler_store::Store;

use self::wait::{Backoff, Wakeup};
use self::worker::PushWorker;

/// How long the last windows may hold up the exit. What is left is sent after the next start.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// The threads that push.
pub struct Pushers {
    stores: Vec<Store>,
    wakeups: Vec<Arc<Wakeup>>,
    /// Disconnects when the last thread ends.
    running: Receiver<()>,
}

impl Pushers {
    /// Fails on a setting that can never work. A destination that does not answer is no failure.
    pub fn start(options: Options, stores: &[(ProfileType, Store)]) -> Result<Self> {
        Self::with_backoff(options, stores, Backoff::default())
    }

    fn with_backoff(options: Options, stores: &[(ProfileType, Store)], backoff: Backoff) -> Result<Self> {
        let pairs =
            options.destinations.iter().flat_map(|destination| stores.iter().map(move |store| (destination, store)));
        let clients = pairs.map(|(destination, store)| Ok((Client::new(destination, &options)?, store)));
        let clients = clients.collect::<Result<Vec<_>>>()?;
        let (alive, running) = mpsc::channel();
        let mut wakeups = Vec::new();
        for (client, (profile_type, store)) in clients {
            let name = format!("push-{}", client.protocol);
            tracing::info!("pushing to {client}: {}", profile_type.name);
            let room = otlp::ROOM_FOR_STATIC_LABELS;
            if client.protocol == Protocol::Otlp && options.origin.static_labels() > room {
                tracing::warn!(
                    "with over {room} of --push-label, OTLP may leave out attributes such as os.type, \
                     to keep within Pyroscope's 30 labels"
                );
            }
            let worker = PushWorker::new(client, options.origin.clone(), *profile_type, store, backoff)?;
            wakeups.push(worker.wakeup());
            let alive = alive.clone();
            let work = move || {
                worker.run();
                drop(alive);
            };
            profiler_support::vital::spawn(&name, work).context("cannot start a thread")?;
        }
        Ok(Self { stores: stores.iter().map(|(_, store)| store.clone()).collect(), wakeups, running })
    }

    /// Offers the open window to the destinations that are up: a node that is going away has no next start.
    pub fn stop(self) {
        if self.wakeups.is_empty() || self.stores.iter().any(|store| store.close_window().is_err()) {
            return;
        }
        // A request that the exit cuts off is repeated after the next start, so the last one begins in good time.
        let deadline = Instant::now() + EXIT_TIMEOUT / 2;
        self.wakeups.iter().for_each(|wakeup| wakeup.close(deadline));
        let _ = self.running.recv_timeout(EXIT_TIMEOUT);
    }
}
