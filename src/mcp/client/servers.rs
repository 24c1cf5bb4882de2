//! Starts and stops the MCP servers of a run.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures::future::join_all;

use super::connection::Connection;
use super::names;
use super::report::ServerReport;
use super::shared::Shared;
use super::spec::ServerSpec;
use crate::environment::Environment;
use crate::event::{EventKind, millis};
use crate::process::{Setup, Supervisor, Watch};
use crate::sandbox::StandIn;

/// All that a server inherits. Anything else, and any key, it must be given in its `env`.
const INHERITED: &[&str] = &[
    "HOME",
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// A run's servers. They are trusted programs, and run unconfined.
pub(crate) struct Servers {
    pub(in crate::mcp) shared: Arc<Shared>,
    connections: Vec<Arc<Connection>>,
}

impl Servers {
    pub(crate) fn new(
        workspace: &Path,
        env: &Environment,
        watch: Option<Watch>,
        stand_in: Option<StandIn>,
    ) -> Self {
        let env = env.filtered(|name| INHERITED.contains(&name));
        let supervisor = Supervisor::new(Setup { env, watch, stand_in, ..Setup::default() });
        let root = reqwest::Url::from_file_path(workspace).ok().map(String::from);
        Self {
            shared: Arc::new(Shared { supervisor, root, listener: OnceLock::new() }),
            connections: Vec::new(),
        }
    }

    /// From now on, `listener` hears of the servers' progress, stderr and restarts.
    pub(crate) fn listen(&self, listener: impl Fn(EventKind) + Send + Sync + 'static) {
        let _ = self.shared.listener.set(Box::new(listener));
    }

    /// Starts all at once, and says what came of each. A server or tool that fails costs only
    /// itself.
    pub(crate) async fn start(&mut self, specs: &[ServerSpec]) -> Vec<ServerReport> {
        self.connections =
            specs.iter().map(|spec| Arc::new(Connection::new(spec, &self.shared))).collect();
        let opening = self.connections.iter().map(|connection| async {
            let began = Instant::now();
            (connection.start().await, millis(began.elapsed()))
        });
        let opened = join_all(opening).await;
        let mut reports: Vec<_> = self
            .connections
            .iter()
            .zip(opened)
            .map(|(connection, (offer, ms))| ServerReport::new(connection, offer, ms))
            .collect();
        names::assign(&mut reports);
        reports
    }

    /// Closes each connection, and then ends whatever is left.
    pub(crate) async fn shut_down(&self) {
        join_all(self.connections.iter().map(|connection| connection.close())).await;
        self.shared.supervisor.shut_down().await;
    }
}
