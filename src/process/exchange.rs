//! Gives a short-lived child its input, and takes its two outputs apart.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::ending::Ending;
use super::protocol::Launch;
use super::supervisor::{Pipes, Supervisor};
use crate::text;

const MAX_OUTPUT: usize = 8 << 20;
/// How long output is still read after the child has ended, if something else holds a pipe.
const DRAIN: Duration = Duration::from_millis(100);

pub(crate) struct Answer {
    pub(crate) ending: Ending,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Supervisor {
    /// At the `deadline`, the child's process group is ended.
    pub(crate) async fn exchange(
        &self,
        launch: &Launch,
        input: &[u8],
        deadline: Duration,
    ) -> io::Result<Answer> {
        let (mut child, Pipes { mut stdin, stdout, stderr }) = self.spawn_piped(launch).await?;
        let input = input.to_owned();
        // It need not read its input. Dropping the pipe closes it.
        let writing = tokio::spawn(async move { stdin.write_all(&input).await });
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let ending = {
            let mut reading = Box::pin(async {
                tokio::join!(collect(stdout, &mut out), collect(stderr, &mut err))
            });
            let mut is_read = false;
            let until_exit = async {
                loop {
                    tokio::select! {
                        status = child.wait() => return status,
                        _ = &mut reading, if !is_read => is_read = true,
                    }
                }
            };
            let ending = match timeout(deadline, until_exit).await {
                Ok(status) => status?.into(),
                Err(_) => Ending::TimedOut,
            };
            child.terminate().await;
            if !is_read {
                let _ = timeout(DRAIN, reading).await;
            }
            ending
        };
        writing.abort();
        Ok(Answer {
            ending,
            stdout: text::lenient(&out).into_owned(),
            stderr: text::lenient(&err).into_owned(),
        })
    }
}

/// What comes after the limit is dropped, so that the child never blocks.
async fn collect(mut source: pipe::Receiver, kept: &mut Vec<u8>) {
    let mut buffer = vec![0; 16 * 1024];
    while let Ok(count @ 1..) = source.read(&mut buffer).await {
        kept.extend(&buffer[..count.min(MAX_OUTPUT - kept.len())]);
    }
}
