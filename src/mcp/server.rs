//! A configured server, checked and with its variables expanded.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use crate::config::{McpServer, McpTransport};
use crate::environment::Environment;
use crate::process::Launch;

pub(crate) struct ServerSpec {
    pub(crate) name: String,
    pub(super) launch: Launch,
    pub(super) required: bool,
    pub(super) start_timeout: Duration,
    pub(super) call_timeout: Duration,
}

impl ServerSpec {
    /// An error says why the server cannot be started.
    pub(crate) fn resolve(
        name: &str,
        server: &McpServer,
        cwd: &Path,
        env: &Environment,
    ) -> Result<Self, String> {
        let is_remote =
            server.transport.map_or(server.command.is_none() && server.url.is_some(), |kind| {
                kind != McpTransport::Stdio
            });
        if is_remote {
            return Err("this version of reckon speaks MCP over stdio only; give it a `command` that bridges to the URL".into());
        }
        let command = server.command.as_deref().filter(|command| !command.trim().is_empty());
        let expand = |text: &str| env.expand(text).map_err(|unset| unset.to_string());
        let launch = Launch {
            program: expand(command.ok_or("it has no `command`")?)?,
            args: server.args.iter().flatten().map(|arg| expand(arg)).collect::<Result<_, _>>()?,
            cwd: server.cwd.as_ref().map_or(cwd.to_owned(), |folder| env.locate(cwd, folder)),
            env: env.expand_values(&server.env).map_err(|unset| unset.to_string())?,
        };
        Ok(Self {
            name: name.to_owned(),
            launch,
            required: server.required == Some(true),
            start_timeout: Duration::from_secs(server.start_timeout_seconds.unwrap_or(30)),
            call_timeout: Duration::from_secs(server.call_timeout_seconds.unwrap_or(600)),
        })
    }

    pub(crate) fn env(&self) -> &BTreeMap<String, String> {
        &self.launch.env
    }
}
