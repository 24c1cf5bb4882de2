//! One running stdio server: its handshake, its calls and its end.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    JsonObject, ProtocolVersion, Tool,
};
use rmcp::service::{RoleClient, RunningService};
use rmcp::{ServiceError, ServiceExt};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::ServerSpec;
use crate::process::{Child, Supervisor};
use crate::text;

/// How long a server has to end by itself, or to finish its last words.
const PATIENCE: Duration = Duration::from_millis(300);
const STDERR_KEPT: usize = 2000;

pub(super) struct Connection {
    name: String,
    service: RunningService<RoleClient, ClientConfig>,
    child: tokio::sync::Mutex<Child>,
    stderr: StderrTail,
    call_timeout: Duration,
}

impl Connection {
    /// An error goes on from "the server …".
    pub(super) async fn open(
        spec: &ServerSpec,
        supervisor: &Supervisor,
    ) -> Result<(Self, Vec<Tool>), String> {
        let (mut child, pipes, stderr) = spawn(spec, supervisor)
            .await
            .map_err(|error| format!("could not be started: {}: {error}", spec.launch.program))?;
        let handshake = async {
            let us = Implementation::new("reckon", env!("CARGO_PKG_VERSION"));
            // The default offers a revision that has no handshake, which some servers refuse.
            let client = ClientConfig::new(ClientCapabilities::default(), us)
                .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
            let service = client
                .serve(pipes)
                .await
                .map_err(|error| format!("failed its handshake ({error})"))?;
            let tools = match service.list_all_tools().await {
                Err(_)
                    if service
                        .peer_info()
                        .is_some_and(|info| info.capabilities.tools.is_none()) =>
                {
                    Vec::new()
                }
                listed => listed.map_err(|error| format!("could not list its tools ({error})"))?,
            };
            Ok((service, tools))
        };
        let too_slow = |_| {
            Err(format!(
                "was not ready within {} s (startTimeoutSeconds)",
                spec.start_timeout.as_secs()
            ))
        };
        match timeout(spec.start_timeout, handshake).await.unwrap_or_else(too_slow) {
            Ok((service, tools)) => {
                let (name, call_timeout) = (spec.name.clone(), spec.call_timeout);
                Ok((Self { name, service, child: child.into(), stderr, call_timeout }, tools))
            }
            Err(why) => {
                let why = match timeout(PATIENCE, child.wait()).await {
                    Ok(Ok(status)) if !status.success() => {
                        format!("ended while starting ({status})")
                    }
                    _ => why,
                };
                child.terminate().await;
                Err(why + &stderr.quoted().await)
            }
        }
    }

    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<CallToolResult, String> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let name = &self.name;
        match timeout(self.call_timeout, self.service.call_tool(request)).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(ServiceError::McpError(error))) => {
                Err(format!("the MCP server `{name}` refused the call: {}", error.message))
            }
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                Err(format!(
                    "the MCP server `{name}` has stopped; the call may or may not have taken effect{}",
                    self.stderr.quoted().await
                ))
            }
            Ok(Err(error)) => Err(format!("the call to the MCP server `{name}` failed: {error}")),
            Err(_) => Err(format!(
                "the MCP server `{name}` did not answer within {} s (callTimeoutSeconds)",
                self.call_timeout.as_secs()
            )),
        }
    }

    pub(super) async fn close(&self) {
        self.service.cancellation_token().cancel();
        let _ = timeout(PATIENCE, async { self.child.lock().await.wait().await }).await;
    }
}

async fn spawn(
    spec: &ServerSpec,
    supervisor: &Supervisor,
) -> io::Result<(Child, (pipe::Receiver, pipe::Sender), StderrTail)> {
    let (stdin, to_stdin) = io::pipe()?;
    let (from_stdout, stdout) = io::pipe()?;
    let (from_stderr, stderr) = io::pipe()?;
    let child =
        supervisor.spawn(&spec.launch, [stdin.into(), stdout.into(), stderr.into()]).await?;
    let pipes = (
        pipe::Receiver::from_owned_fd(from_stdout.into())?,
        pipe::Sender::from_owned_fd(to_stdin.into())?,
    );
    Ok((
        child,
        pipes,
        StderrTail::drain(&spec.name, pipe::Receiver::from_owned_fd(from_stderr.into())?),
    ))
}

/// The end of what a server wrote to stderr.
struct StderrTail {
    kept: Arc<Mutex<Vec<u8>>>,
    ended: tokio_util::sync::CancellationToken,
}

impl StderrTail {
    fn drain(server: &str, mut stderr: pipe::Receiver) -> Self {
        let tail = Self { kept: Arc::default(), ended: Default::default() };
        let (kept, ended, server) = (Arc::clone(&tail.kept), tail.ended.clone(), server.to_owned());
        tokio::spawn(async move {
            let mut buffer = vec![0; 8192];
            while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
                tracing::debug!(server, bytes = count, "MCP server wrote to stderr");
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend_from_slice(&buffer[..count]);
                let excess = kept.len().saturating_sub(STDERR_KEPT);
                kept.drain(..excess);
            }
            ended.cancel();
        });
        tail
    }

    async fn quoted(&self) -> String {
        let _ = timeout(PATIENCE, self.ended.cancelled()).await;
        let kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        match text::lenient_piece(&kept).trim() {
            "" => String::new(),
            said => format!(". Its stderr ends:\n{said}"),
        }
    }
}
