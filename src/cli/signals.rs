//! Turns signals into a cancellation.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use tokio_util::sync::CancellationToken;

use crate::run::Canceller;

/// A run stops within 2 s. If the process is still here after this, its output is blocked.
pub(super) const TO_STOP: Duration = Duration::from_secs(5);
/// A job also keeps its patch and removes its workspace.
pub(super) const TO_CLEAN_UP: Duration = Duration::from_secs(30);

/// The process ends in any case when `patience` has passed since a signal.
pub(super) fn cancel_on_signals(patience: Duration) -> Canceller {
    let canceller = Canceller::new();
    let codes =
        [(libc::SIGINT, 130), (libc::SIGTERM, 143), (libc::SIGHUP, 143), (libc::SIGQUIT, 143)];
    // `nohup` asks that a hang-up be ignored.
    for (number, exit_code) in
        codes.into_iter().filter(|(number, _)| *number != libc::SIGHUP || !is_ignored(*number))
    {
        let (Ok(mut signals), canceller) =
            (signal(SignalKind::from_raw(number)), canceller.clone())
        else {
            continue;
        };
        tokio::spawn(async move {
            signals.recv().await;
            canceller.cancel_with(exit_code);
            exit_after(patience, exit_code);
        });
    }
    // Once it is handled, a file size limit is a write error like a full disk, and no sudden end.
    let _ = signal(SignalKind::from_raw(libc::SIGXFSZ));
    canceller
}

/// For a service. The first token is cancelled by any signal, and the second by SIGINT or by a
/// second signal.
pub(super) fn drain_then_stop() -> [CancellationToken; 2] {
    let tokens = [CancellationToken::new(), CancellationToken::new()];
    for number in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP]
        .into_iter()
        .filter(|number| *number != libc::SIGHUP || !is_ignored(*number))
    {
        let (Ok(mut signals), [drain, stop]) =
            (signal(SignalKind::from_raw(number)), tokens.clone())
        else {
            continue;
        };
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
    let _ = signal(SignalKind::from_raw(libc::SIGXFSZ));
    tokens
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
