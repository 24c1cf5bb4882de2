//! A server's process: its pipes, its stderr, and whatever it prints that is no message.

use std::io;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::unix::pipe;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::repair_response::{Line, judge};
use super::shared::Shared;
use crate::event::{EventKind, Stream};
use crate::process::{Launch, Pipes};
use crate::text;

/// How long a server has to end by itself, or to finish its last words.
pub(crate) const PATIENCE: Duration = Duration::from_millis(300);
const STDERR_KEPT: usize = 2000;
const MAX_MESSAGE: u64 = 16 * crate::files::MIB;
const LINE_KEPT: usize = 16 * 1024;

/// From the server, and to it.
pub(crate) type Messages = (DuplexStream, pipe::Sender);

/// What a server's processes have printed beside their messages.
#[derive(Default)]
pub(crate) struct Noise(Mutex<NoiseLog>);

#[derive(Default)]
struct NoiseLog {
    stderr: String,
    /// How many lines of stdout were no message, and the first of them.
    junk: Option<(usize, String)>,
}

impl Noise {
    fn heard(&self) -> MutexGuard<'_, NoiseLog> {
        self.0.lock()
    }

    pub(crate) fn quoted_stderr(&self) -> String {
        match self.heard().stderr.trim() {
            "" => String::new(),
            said => format!(". Its stderr ends:\n{said}"),
        }
    }

    pub(crate) fn junk(&self) -> Option<String> {
        let (count, first) = self.heard().junk.clone()?;
        Some(format!(
            "stdout is for valid messages only, and had {} of other text, such as {first:?}; log \
             to stderr",
            text::counted(count, "line")
        ))
    }

    fn note_junk(&self, line: &[u8]) {
        let start = || text::lenient_piece(&line[..line.len().min(80)]).trim_end().to_owned();
        self.heard().junk.get_or_insert_with(|| (0, start())).0 += 1;
    }
}

/// Passes a server's messages on to rmcp, mended if need be, and keeps count of all else.
async fn relay(
    stdout: pipe::Receiver,
    mut onward: DuplexStream,
    noise: Arc<Noise>,
) -> io::Result<()> {
    let (mut stdout, mut in_long_line) = (BufReader::new(stdout), false);
    loop {
        let mut line = Vec::new();
        if (&mut stdout).take(MAX_MESSAGE).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        // rmcp refuses a longer message by itself, and fails its call.
        let is_piece = std::mem::replace(&mut in_long_line, !line.ends_with(b"\n")) || in_long_line;
        match if is_piece { Line::Sound } else { judge(&line) } {
            Line::Sound => onward.write_all(&line).await?,
            Line::Junk => noise.note_junk(&line),
            Line::Mended(message) => {
                noise.note_junk(&line);
                onward.write_all(format!("{message}\n").as_bytes()).await?;
            }
        }
    }
}

/// Hands on the start of each line of a stream.
fn by_line(mut on_line: impl FnMut(&str)) -> impl FnMut(&[u8]) {
    let mut line = Vec::new();
    move |bytes| {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(&piece[..piece.len().min(LINE_KEPT - line.len())]);
            if piece.ends_with(b"\n") {
                on_line(text::lenient(&line).trim_end_matches(['\n', '\r']));
                line.clear();
            }
        }
    }
}

/// Dropping this ends the process and its group.
pub(crate) struct Process {
    pub(crate) exited: CancellationToken,
    status: Arc<OnceLock<ExitStatus>>,
    stderr_closed: CancellationToken,
    _stop: DropGuard,
}

impl Process {
    pub(crate) async fn start(
        server: &str,
        launch: &Launch,
        shared: &Arc<Shared>,
        noise: &Arc<Noise>,
    ) -> io::Result<(Self, Messages)> {
        let (mut child, Pipes { stdin, stdout, mut stderr }) =
            shared.supervisor.spawn_piped(launch).await?;

        let [stop, exited, stderr_closed] = std::array::from_fn(|_| CancellationToken::new());
        let status = Arc::new(OnceLock::new());
        let process = Self {
            exited: exited.clone(),
            status: Arc::clone(&status),
            stderr_closed: stderr_closed.clone(),
            _stop: stop.clone().drop_guard(),
        };
        tokio::spawn(async move {
            match stop.run_until_cancelled(child.wait()).await {
                Some(ended) => _ = ended.map(|ended| status.set(ended)),
                None => child.terminate().await,
            }
            exited.cancel();
        });

        noise.heard().stderr.clear();

        let (server, shared, stderr_noise) =
            (server.to_owned(), Arc::clone(shared), Arc::clone(noise));
        let mut on_stderr = by_line(move |line| {
            shared.tell(EventKind::Output {
                stream: Stream::Stderr,
                server: Some(server.clone()),
                message: line.to_owned(),
            });
            let kept = &mut stderr_noise.heard().stderr;
            *kept = text::tail(&format!("{kept}{line}\n"), STDERR_KEPT).to_owned();
        });
        tokio::spawn(async move {
            let (mut buffer, mut last) = (vec![0; 8192], b'\n');
            while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
                on_stderr(&buffer[..count]);
                last = buffer[count - 1];
            }
            on_stderr(if last == b'\n' { b"" } else { b"\n" });
            stderr_closed.cancel();
        });

        let (messages, onward) = tokio::io::duplex(64 * 1024);
        tokio::spawn(relay(stdout, onward, Arc::clone(noise)));
        Ok((process, (messages, stdin)))
    }

    /// Waits a moment for the process to end and for its last words, and says how it ended.
    pub(crate) async fn ending(&self) -> Option<ExitStatus> {
        let _ = timeout(PATIENCE, async {
            tokio::join!(self.exited.cancelled(), self.stderr_closed.cancelled())
        })
        .await;
        self.status.get().copied()
    }
}
