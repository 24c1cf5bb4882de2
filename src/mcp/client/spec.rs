//! A configured server, checked and with its variables expanded.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use reqwest::Url;

use crate::config::{McpRevision, McpServer, McpTransport};
use crate::environment::Environment;
use crate::mcp::auth::oauth::OAuth;
use crate::mcp::variables::expand;
use crate::process::Launch;
use crate::{files, text};

#[derive(Clone)]
pub(crate) struct ServerSpec {
    pub(crate) name: String,
    /// Or why the server cannot be used.
    pub(crate) address: Result<Address, String>,
    pub(crate) revision: Option<McpRevision>,
    pub(crate) required: bool,
    pub(crate) accepts_defaults: bool,
    pub(crate) is_direct: bool,
    pub(crate) start_timeout: Duration,
    pub(crate) call_timeout: Duration,
}

#[derive(Clone)]
pub(crate) enum Address {
    Program(Launch),
    Remote(Box<Remote>),
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) url: Url,
    pub(crate) headers: HashMap<HeaderName, HeaderValue>,
    pub(crate) oauth: OAuth,
}

impl ServerSpec {
    pub(crate) fn resolve(name: &str, server: &McpServer, cwd: &Path, env: &Environment) -> Self {
        // Editors and Claude Code define these for their own files.
        let workspace = files::workspace_of(cwd);
        let mut env = env.clone();
        env.extend([("workspaceFolder", workspace), ("CLAUDE_PROJECT_DIR", workspace)]);
        env.extend(env.home().map(|home| ("userHome", home)));
        env.set("workspaceFolderBasename", workspace.file_name().unwrap_or_default());
        env.set("pathSeparator", "/");
        let by_keys = if server.command.is_none() && server.url.is_some() {
            McpTransport::Http
        } else {
            McpTransport::Stdio
        };
        let address = match (&server.fault, server.transport.unwrap_or(by_keys)) {
            (Some(fault), _) => Err(format!("has a faulty entry: {fault}")),
            (None, McpTransport::Stdio) => program(server, cwd, &env).map(Address::Program),
            (None, McpTransport::Http) => {
                remote(server, cwd, &env).map(|remote| Address::Remote(Box::new(remote)))
            }
            (None, McpTransport::Sse) => {
                Err(format!("uses the retired \"sse\" transport. {SSE_ADVICE}"))
            }
            (None, McpTransport::WebSocket) => Err(
                "uses WebSocket, which is no MCP transport; use \"type\": \"http\", or a `command`"
                    .to_owned(),
            ),
        };
        Self {
            name: name.to_owned(),
            address,
            revision: server.protocol_version,
            accepts_defaults: server.accept_defaults == Some(true),
            is_direct: server.is_direct,
            required: server.required == Some(true),
            start_timeout: Duration::from_secs(server.start_timeout_seconds.unwrap_or(30)),
            call_timeout: Duration::from_secs(server.call_timeout_seconds.unwrap_or(600)),
        }
    }

    /// What is wrong with the server's entry, if anything is.
    pub(crate) fn fault(&self) -> Option<&str> {
        self.address.as_ref().err().map(String::as_str)
    }

    /// The names and values that the server is given, some of which are secret.
    pub(crate) fn values(&self) -> Vec<(String, String)> {
        match &self.address {
            Ok(Address::Program(launch)) => {
                let after_flags = launch
                    .args
                    .windows(2)
                    .filter(|pair| pair[0].starts_with('-'))
                    .map(|pair| (pair[0].as_str(), pair[1].as_str()));
                let flags = after_flags.chain(
                    launch.args.iter().map(|arg| arg.split_once('=').unwrap_or(("argument", arg))),
                );
                let flags = flags.map(|(name, value)| {
                    (name.trim_start_matches('-').to_owned(), value.to_owned())
                });
                launch.env.clone().into_iter().chain(flags).collect()
            }
            Ok(Address::Remote(remote)) => {
                let headers = remote.headers.iter().filter_map(|(name, value)| {
                    Some((name.to_string(), value.to_str().ok()?.to_owned()))
                });
                let query = remote.url.query_pairs().into_owned();
                headers
                    .chain(query)
                    .chain([("url".to_owned(), remote.url.to_string())])
                    .chain(remote.oauth.secrets())
                    .collect()
            }
            Err(_) => Vec::new(),
        }
    }
}

pub(crate) const SSE_ADVICE: &str = "Set \"type\": \"http\" and the server's streamable URL (often \
    /mcp in place of /sse), or bridge it: \"command\": \"npx\", \"args\": [\"-y\", \"mcp-remote\", \
    URL]";

fn program(server: &McpServer, cwd: &Path, env: &Environment) -> Result<Launch, String> {
    // The shell has already expanded what stands on the command line.
    let expand =
        |env, text: &str| if server.is_direct { Ok(text.to_owned()) } else { expand(env, text) };
    let command = server.command.as_deref().filter(|command| !command.trim().is_empty());
    let mut program = expand(env, command.ok_or("has neither a `command` nor a `url`")?)?;
    let mut args =
        server.args.iter().flatten().map(|arg| expand(env, arg)).collect::<Result<Vec<_>, _>>()?;
    let locate =
        |base: &Path, path: &str| expand(env, path).map(|path| env.locate(base, Path::new(&path)));
    let cwd = locate(cwd, server.cwd.as_deref().unwrap_or("."))?;
    // Cursor takes a whole command line here.
    if args.is_empty() && program.contains(' ') && !env.locate(&cwd, Path::new(&program)).exists() {
        args = program.split_whitespace().map(str::to_owned).collect();
        program = args.drain(..args.len().min(1)).collect();
    }
    let mut variables = server
        .env_file
        .as_deref()
        .map(|file| env_file(&locate(&cwd, file)?))
        .transpose()?
        .unwrap_or_default();
    for (name, value) in &server.env {
        variables.insert(name.clone(), expand(env, value)?);
    }
    let mut launch = Launch { program, args, cwd, env: variables };
    if !server.is_direct {
        expand_tildes(&mut launch, env);
    }
    Ok(launch)
}

/// Does what a shell would, since none stands between reckon and the server.
fn expand_tildes(launch: &mut Launch, env: &Environment) {
    let mut words = vec![&mut launch.program];
    // The arguments of ssh go to a shell on another machine, which has its own home.
    if !Path::new(&words[0]).ends_with("ssh") {
        words.extend(&mut launch.args);
    }
    words.extend(launch.env.values_mut());
    for word in words {
        if let Some(home) = env.home()
            && (word == "~" || word.starts_with("~/"))
        {
            word.replace_range(..1, &home.to_string_lossy());
        }
    }
}

fn env_file(path: &Path) -> Result<BTreeMap<String, String>, String> {
    let bytes = files::read_regular(path, files::MIB);
    let bytes = bytes
        .map_err(|error| format!("cannot start, as {} cannot be read: {error}", path.display()))?;
    let content = text::decode(&bytes);
    let settings = content.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let pairs = settings.filter_map(|line| line.trim_start_matches("export ").split_once('='));
    Ok(pairs
        .map(|(name, value)| {
            (name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned())
        })
        .collect())
}

fn remote(server: &McpServer, cwd: &Path, env: &Environment) -> Result<Remote, String> {
    let url = Url::parse(expand(env, server.url.as_deref().ok_or("has no `url`")?)?.trim());
    let url = url
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("has a `url` that is no http:// or https:// address")?;
    let headers = server.headers.iter().map(|(name, value)| {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(expand(env, value)?.trim()).ok());
        header.ok_or_else(|| {
            format!("has a header, `{name}`, with a character that HTTP does not allow")
        })
    });
    Ok(Remote {
        headers: headers.collect::<Result<_, String>>()?,
        oauth: OAuth::resolve(&server.oauth, &url, cwd, env)?,
        url,
    })
}
