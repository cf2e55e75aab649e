//! Tells systemd how the daemon is doing. Outside a service, these do nothing.

use std::time::Duration;

use sd_notify::NotifyState;

/// Sampling has begun and HTTP is served.
pub fn ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(status)]);
}

/// The daemon is writing out what it has.
pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Keeps the watchdog quiet for as long as the sampling thread goes round.
pub async fn feed_watchdog(stalled_for: impl Fn() -> Duration) {
    let Some(patience) = sd_notify::watchdog_enabled() else { return };
    loop {
        match stalled_for() {
            stall if stall < patience / 2 => notify(&[NotifyState::Watchdog]),
            stall => tracing::error!("sampling has stalled for {} s; systemd will restart us", stall.as_secs()),
        }
        tokio::time::sleep(patience / 4).await;
    }
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
