//! MCP servers, as tools. The only module that knows rmcp.

mod connection;
mod names;
mod remote_tool;
mod schema;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

pub(crate) use server::ServerSpec;

use self::connection::Connection;
use self::remote_tool::RemoteTool;
use crate::conversation::ToolSpec;
use crate::environment::Environment;
use crate::process::{Setup, Supervisor};
use crate::tools::Tool;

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
    supervisor: Supervisor,
    connections: Vec<Arc<Connection>>,
}

/// What came of starting the servers.
#[derive(Default)]
pub(crate) struct Started {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) warnings: Vec<String>,
    /// Why a required server is missing.
    pub(crate) fatal: Option<String>,
}

impl Servers {
    pub(crate) fn new(env: &Environment) -> Self {
        let env = env.filtered(|name| INHERITED.contains(&name));
        Self {
            supervisor: Supervisor::new(Setup { env, ..Setup::default() }),
            connections: Vec::new(),
        }
    }

    /// Starts all at once. A server or tool that fails costs only itself.
    pub(crate) async fn start(&mut self, specs: &[ServerSpec]) -> Started {
        let opened =
            join_all(specs.iter().map(|spec| Connection::open(spec, &self.supervisor))).await;
        let mut started = Started::default();
        let mut listed = BTreeMap::new();
        for (spec, opened) in specs.iter().zip(opened) {
            match opened {
                Ok((connection, tools)) => {
                    let connection = Arc::new(connection);
                    for tool in tools {
                        let key = (spec.name.as_str(), tool.name.to_string());
                        listed.entry(key).or_insert((Arc::clone(&connection), tool));
                    }
                    self.connections.push(connection);
                }
                Err(why) if spec.required => {
                    started.fatal = Some(format!("the required MCP server `{}` {why}", spec.name))
                }
                Err(why) => started
                    .warnings
                    .push(format!("going on without the MCP server `{}`, which {why}", spec.name)),
            }
        }
        let originals: Vec<_> =
            listed.keys().map(|(server, tool)| (*server, tool.as_str())).collect();
        for (name, (connection, tool)) in names::assign(&originals).into_iter().zip(listed.values())
        {
            match schema::adapt(&tool.input_schema) {
                Ok(parameters) => {
                    let description =
                        tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(&tool.name);
                    let read_only =
                        tool.annotations.as_ref().and_then(|hints| hints.read_only_hint)
                            == Some(true);
                    let spec =
                        ToolSpec { read_only, ..ToolSpec::new(name, description, parameters) };
                    let remote = RemoteTool {
                        spec,
                        remote_name: tool.name.to_string(),
                        connection: Arc::clone(connection),
                    };
                    started.tools.push(Arc::new(remote));
                }
                Err(why) => started.warnings.push(format!("the tool {name} is left out: {why}")),
            }
        }
        started
    }

    /// Closes each server's input, and then ends whatever is left.
    pub(crate) async fn shut_down(&self) {
        join_all(self.connections.iter().map(|connection| connection.close())).await;
        self.supervisor.shut_down().await;
    }
}
