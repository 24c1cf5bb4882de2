//! Runs a short program of the user's own, outside the sandbox, for what it prints.

use std::ffi::OsStr;
use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::environment::Environment;

const MAX_OUTPUT: u64 = 1 << 20;

/// It starts in `/`, so that it finds nothing that an agent has written by a relative path.
pub(crate) async fn output_of(
    program: impl AsRef<OsStr>,
    arguments: &[&str],
    env: &Environment,
    deadline: Duration,
) -> io::Result<Output> {
    let mut child = tokio::process::Command::new(program)
        .args(arguments)
        .current_dir("/")
        .env_clear()
        .envs(env.iter())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let stdout = start_of(child.stdout.take());
    let stderr = start_of(child.stderr.take());
    let ended =
        tokio::time::timeout(deadline, async { tokio::try_join!(child.wait(), stdout, stderr) });
    let late = |_| io::Error::other(format!("it did not end within {} s", deadline.as_secs()));
    let (status, stdout, stderr) = ended.await.map_err(late)??;
    Ok(Output { status, stdout, stderr })
}

async fn start_of(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
