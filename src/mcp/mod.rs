//! MCP servers as tools, and tools as an MCP server. The only module that knows rmcp.

mod auth;
mod client;
mod server;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures::future::join_all;

pub(crate) use auth::login::{log_in, log_out};
pub(crate) use client::report::{Finding, ServerReport, Severity};
pub(crate) use client::spec::ServerSpec;
pub(crate) use server::endpoint::ToolEndpoint;
pub(crate) use server::toolbox::serve_stdio;

use self::client::connection::Connection;
use crate::environment::Environment;
use crate::event::{EventKind, millis};
use crate::process::{Setup, Supervisor};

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
    shared: Arc<Shared>,
    connections: Vec<Arc<Connection>>,
}

/// What every connection of a run needs.
pub(crate) struct Shared {
    supervisor: Supervisor,
    /// The workspace, as a URL.
    root: Option<String>,
    listener: OnceLock<Box<dyn Fn(EventKind) + Send + Sync>>,
}

impl Shared {
    fn tell(&self, event: EventKind) {
        if let Some(listener) = self.listener.get() {
            listener(event);
        }
    }
}

impl Servers {
    pub(crate) fn new(workspace: &Path, env: &Environment) -> Self {
        let env = env.filtered(|name| INHERITED.contains(&name));
        let supervisor = Supervisor::new(Setup { env, ..Setup::default() });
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

    /// Starts all at once, and says what came of each. A server or tool that fails costs only itself.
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
        client::names::assign(&mut reports);
        reports
    }

    /// Closes each connection, and then ends whatever is left.
    pub(crate) async fn shut_down(&self) {
        join_all(self.connections.iter().map(|connection| connection.close())).await;
        self.shared.supervisor.shut_down().await;
    }
}
