//! The signals that stop the server.

use futures::future::OptionFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl StopSignals {
    pub fn install() -> std::io::Result<Self> {
        // Under `nohup` SIGHUP is ignored, and installing a handler would override that.
        let hangup = if has_default_hangup_action() { Some(signal(SignalKind::hangup())?) } else { None };
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())?, hangup })
    }

    pub async fn wait_for_graceful_stop(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(_) = OptionFuture::from(self.hangup.as_mut().map(Signal::recv)) => {}
        }
    }

    /// Ignores SIGHUP, because a closing terminal sends it twice.
    pub async fn wait_for_immediate_stop(&mut self) {
        self.hangup = None;
        self.wait_for_graceful_stop().await;
    }
}

/// False where Linux's `/proc` is missing. SIGHUP then keeps its inherited action.
fn has_default_hangup_action() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored_mask =
        status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    // SIGHUP is signal 1, and so the lowest bit.
    ignored_mask.is_some_and(|mask| mask & 1 == 0)
}
