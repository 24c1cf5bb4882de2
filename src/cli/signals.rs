//! Turns signals into a cancellation.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::run::Canceller;

/// A run stops within 2 s. If the process is still here after this, its output is blocked.
pub(super) const TO_STOP: Duration = Duration::from_secs(5);
/// A job also keeps its patch and removes its workspace.
pub(super) const TO_CLEAN_UP: Duration = Duration::from_secs(30);

/// The process ends in any case when `patience` has passed since a signal.
pub(super) fn cancel_on_signals(patience: Duration) -> Canceller {
    cancel_on(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT], patience)
}

/// For a conversation, in which SIGINT stops only the turn.
pub(super) fn cancel_on_all_but_interrupt() -> Canceller {
    cancel_on(&[libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT], 2 * TO_STOP)
}

fn cancel_on(numbers: &[i32], patience: Duration) -> Canceller {
    let canceller = Canceller::new();
    for &number in numbers {
        let Some(mut signals) = listen_for(number) else { continue };
        let exit_code = if number == libc::SIGINT { 130 } else { 143 };
        let canceller = canceller.clone();
        tokio::spawn(async move {
            signals.recv().await;
            canceller.cancel_with(exit_code);
            exit_after(patience, exit_code);
        });
    }
    survive_file_size_limit();
    canceller
}

/// How a service is told to end.
#[derive(Clone, Default)]
pub(super) struct DrainSignals {
    /// Cancelled by any signal.
    pub(super) drain: CancellationToken,
    /// Cancelled by SIGINT, or by a second signal.
    pub(super) stop: CancellationToken,
}

pub(super) fn drain_then_stop() -> DrainSignals {
    let tokens = DrainSignals::default();
    for number in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let Some(mut signals) = listen_for(number) else { continue };
        let DrainSignals { drain, stop } = tokens.clone();
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                if number == libc::SIGINT || drain.is_cancelled() {
                    stop.cancel();
                    exit_after(TO_CLEAN_UP, super::FAILED);
                }
                drain.cancel();
            }
        });
    }
    survive_file_size_limit();
    tokens
}

fn listen_for(number: i32) -> Option<Signal> {
    // `nohup` asks that a hang-up be ignored.
    if number == libc::SIGHUP && is_ignored(number) {
        return None;
    }
    signal(SignalKind::from_raw(number)).ok()
}

/// Once its signal is handled, a file size limit is a write error like a full disk.
fn survive_file_size_limit() {
    let _ = signal(SignalKind::from_raw(libc::SIGXFSZ));
}

/// Ends the process if it is still there after `wait`.
pub(super) fn exit_after(wait: Duration, exit_code: u8) {
    tokio::spawn(async move {
        tokio::time::sleep(wait).await;
        std::process::exit(exit_code.into());
    });
}

fn is_ignored(number: i32) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
