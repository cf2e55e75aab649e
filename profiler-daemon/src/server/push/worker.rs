//! One destination's thread. It delivers a window, moves the cursor, and only then takes the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use profiler_model::ProfileType;
use profiler_store::cursor::Cursor;
use profiler_store::{Backlog, Store, Unsent};

use super::answer::{Answer, Verdict};
use super::batch::{Request, Requests, Window, gzip};
use super::client::Client;
use super::labels::Origin;
use super::metrics::Metrics;
use super::protocol::Protocol;
use super::wait::{Backoff, Wakeup, random_part};

/// A persistent failure is logged this often.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// After so many answers of 429 or 500, a request is taken to be the cause. With the backoff, that is 1 to 3 minutes.
pub const MAX_ATTEMPTS: u32 = 8;

/// How the work on a window, or on one of its requests, ended.
enum Delivery {
    /// Nothing was lost. A request may have been replaced by smaller ones.
    Sent,
    /// Some or all of it was given up.
    Refused,
    /// The window has expired meanwhile.
    Expired,
    Stopping,
}

pub struct PushWorker {
    client: Client,
    origin: Arc<Origin>,
    cursor: Cursor,
    wakeup: Arc<Wakeup>,
    metrics: Metrics,
    backoff: Backoff,
    /// Consecutive failures.
    failures: u32,
    /// Unexplained failures in this window since its last success. Its parts share them, so that it takes no longer.
    unexplained: u32,
    /// Whether a failure was logged, and no recovery since.
    is_known_down: bool,
    last_failure_logged: Option<Instant>,
    last_refusal_logged: Option<Instant>,
}

impl PushWorker {
    /// Puts the cursor on the disk, so that no window from now on is missed.
    pub fn new(
        client: Client,
        origin: Origin,
        profile_type: ProfileType,
        store: &Store,
        backoff: Backoff,
    ) -> Result<Self> {
        let (wakeup, metrics) = (Arc::new(Wakeup::default()), Metrics::of(client.protocol, profile_type));
        let watch = {
            let (wakeup, metrics) = (wakeup.clone(), metrics.clone());
            move |backlog: Backlog| {
                metrics.expired_windows.inc_by(backlog.expired);
                metrics.pending.set(backlog.windows.cast_signed());
                metrics.lag.set(backlog.seconds.cast_signed());
                wakeup.set_first(backlog.first);
            }
        };
        let cursor = store.follow(&client.to_string(), watch).context("cannot find where pushing stopped")?;
        Ok(Self {
            client,
            origin: Arc::new(origin),
            cursor,
            wakeup,
            metrics,
            backoff,
            failures: 0,
            unexplained: 0,
            is_known_down: false,
            last_failure_logged: None,
            last_refusal_logged: None,
        })
    }

    pub fn wakeup(&self) -> Arc<Wakeup> {
        self.wakeup.clone()
    }

    pub fn run(mut self) {
        let delay = random_part(self.backoff.jitter);
        while self.wakeup.wait_for_window(delay) {
            let goes_on = self.next_window().unwrap_or_else(|error| self.back_off(&error.to_string(), None));
            if !goes_on {
                break;
            }
        }
    }

    /// Returns `false` if the daemon is stopping.
    fn next_window(&mut self) -> Result<bool> {
        let Some(window) = self.cursor.peek()? else { return Ok(true) };
        match self.deliver(&window) {
            Delivery::Sent => self.metrics.sent_windows.inc(),
            Delivery::Refused => self.metrics.refused_windows.inc(),
            Delivery::Expired => return Ok(true),
            Delivery::Stopping => return Ok(false),
        }
        self.cursor.pass(window.id)?;
        Ok(true)
    }

    /// A part that got through is not repeated when a later one fails.
    fn deliver(&mut self, unsent: &Unsent) -> Delivery {
        let (protocol, origin) = (self.client.protocol, self.origin.clone());
        let window = Window::new(&unsent.profile, &protocol, &origin);
        let (mut requests, mut delivery) = (window.requests(), Delivery::Sent);
        self.unexplained = 0;
        while let Some(request) = requests.next() {
            match self.send(&request, &mut requests, unsent) {
                Delivery::Sent => {}
                Delivery::Refused => delivery = Delivery::Refused,
                ended => return ended,
            }
        }
        delivery
    }

    /// Repeats a request until it is accepted, given up, or returned to `requests` in parts.
    fn send<'a>(&mut self, request: &Request<'a>, requests: &mut Requests<'a>, unsent: &Unsent) -> Delivery {
        let (body, mut throttled) = (gzip(&request.body), 0);
        loop {
            let Answer { verdict, is_over_limit, reason, retry_after } = self.client.post(&body);
            throttled += u32::from(verdict == Verdict::Throttled);
            self.unexplained += u32::from(verdict == Verdict::Unexplained);
            let is_given_up = match verdict {
                Verdict::Accepted => {
                    self.metrics.accepted_requests.inc();
                    self.metrics.sent_bytes.inc_by(body.len() as u64);
                    self.note_recovery();
                    return Delivery::Sent;
                }
                Verdict::TooLarge if requests.halve(request) => {
                    self.metrics.refused_requests.inc();
                    return Delivery::Sent;
                }
                Verdict::TooLarge | Verdict::Refused | Verdict::NotRetryable => true,
                Verdict::Unexplained => self.unexplained >= MAX_ATTEMPTS,
                Verdict::Throttled | Verdict::Failed => false,
            };
            if is_given_up {
                self.give_up(request, unsent, &reason);
                // The next request will probably fare no better, and a backlog must not be used up at full speed.
                if verdict == Verdict::NotRetryable && !self.pause(None) {
                    // Nor at the exit.
                    self.wakeup.close(Instant::now());
                }
                return Delivery::Refused;
            }
            self.metrics.failed_requests.inc();
            if !self.back_off(&reason, retry_after) {
                return Delivery::Stopping;
            }
            if self.wakeup.has_expired(unsent.id) {
                return Delivery::Expired;
            }
            // Pyroscope keeps the series that fit its limits, and would keep them again at each retry.
            let keeps_parts = is_over_limit && self.client.protocol == Protocol::Pyroscope;
            // A rate limit never lets through a request that is larger than its burst.
            if keeps_parts && requests.separate(request) || throttled >= MAX_ATTEMPTS && requests.halve(request) {
                return Delivery::Sent;
            }
        }
    }

    fn give_up(&mut self, request: &Request<'_>, unsent: &Unsent, reason: &str) {
        self.metrics.refused_requests.inc();
        self.metrics.refused_samples.inc_by(request.samples());
        if is_time_to_log(&mut self.last_refusal_logged) {
            let start = unsent.profile.start;
            tracing::warn!("{} refused the window of {start:.0}, which is skipped: {reason}", self.client);
        }
    }

    fn note_recovery(&mut self) {
        (self.failures, self.unexplained) = (0, 0);
        if std::mem::take(&mut self.is_known_down) {
            tracing::info!("pushing to {} works again", self.client);
        }
    }

    /// Returns `false` if the daemon is stopping.
    fn back_off(&mut self, reason: &str, retry_after: Option<Duration>) -> bool {
        if is_time_to_log(&mut self.last_failure_logged) {
            self.is_known_down = true;
            tracing::warn!("cannot push to {}, so windows wait in history: {reason}", self.client);
        }
        tracing::debug!("cannot push to {}: {reason}", self.client);
        self.pause(retry_after)
    }

    /// Waits longer after each failure in a row. Returns `false` if the daemon is stopping.
    fn pause(&mut self, retry_after: Option<Duration>) -> bool {
        let wait = self.backoff.retry(self.failures, retry_after);
        self.failures = self.failures.saturating_add(1);
        self.wakeup.pause(wait)
    }
}

fn is_time_to_log(last: &mut Option<Instant>) -> bool {
    let is_time = last.is_none_or(|last| last.elapsed() >= LOG_INTERVAL);
    if is_time {
        *last = Some(Instant::now());
    }
    is_time
}
