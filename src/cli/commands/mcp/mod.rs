//! `mcp`: the workbench for people who write servers, logins, and serving reckon's own tools.

mod report;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::cli::dry_run::{dry_run, warn};
use crate::cli::flags::{DirectServer, RunFlags, is_url};
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::ui::output;
use crate::cli::ui::render::Renderer;
use crate::cli::{Ended, FAILED, signals};
use crate::config::{McpServer, mcp_prefix, parse_seconds};
use crate::event::EventKind;
use crate::event::Place;
use crate::mcp::{ServerReport, Servers, find_tool, log_in, log_out};
use crate::process::open_in_browser;
use crate::run::{
    RunInput, RunRequest, RunSpec, StartError, StartErrorKind, call_by_hand, serve_tools,
};
use crate::{config, text};

#[derive(Subcommand)]
pub(crate) enum McpCommand {
    /// Start each server, and show its state, start time, tools and prompts
    List(Which),
    /// Call one tool; exit 1 if it reports an error
    Call {
        /// As in mcp__server__tool, or the tool's own name
        tool: String,
        /// A JSON object, or - to read it from stdin
        #[arg(default_value = "{}")]
        arguments: String,
        #[command(flatten)]
        which: Which,
    },
    /// Report what providers would refuse, and each tool's size in the prompt
    Check {
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Log in to an HTTP server, in a browser
    Login {
        /// Its name in the config, or its URL
        server: String,
        /// Only print the address of the login page
        #[arg(long)]
        no_browser: bool,
        /// How long to wait for the login
        #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_seconds)]
        timeout: u64,
        /// A file with mcpServers (repeatable)
        #[arg(long, value_name = "FILE")]
        mcp_config: Vec<PathBuf>,
    },
    /// Forget the login to an HTTP server
    Logout {
        /// Its name in the config, or its URL
        server: String,
        /// A file with mcpServers (repeatable)
        #[arg(long, value_name = "FILE")]
        mcp_config: Vec<PathBuf>,
    },
    /// Offer reckon's own tools to an MCP client, over stdio
    Serve(Box<RunFlags>),
}

/// Which servers to use.
#[derive(Args, Default)]
pub(crate) struct Which {
    /// A file with mcpServers (repeatable)
    #[arg(long, value_name = "FILE")]
    pub(crate) mcp_config: Vec<PathBuf>,
    /// Only the configured server of this name; with --, the name to give that one
    #[arg(long, value_name = "NAME")]
    pub(crate) server: Option<String>,
    /// How long a server may take to start, and a call to answer
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    pub(crate) timeout: Option<u64>,
    #[command(flatten)]
    pub(crate) direct: DirectServer,
}

pub(crate) async fn run(invocation: &Invocation, command: McpCommand) -> Ended {
    match command {
        McpCommand::List(which) => {
            let spec = spec_for(invocation, &which, None)?;
            with_servers(invocation, &spec, async |reports| {
                report::list(invocation, &spec, reports).await
            })
            .await
        }
        McpCommand::Check { strict, which } => {
            let spec = spec_for(invocation, &which, None)?;
            with_servers(invocation, &spec, async |reports| {
                report::check(invocation, &spec, reports, strict).await
            })
            .await
        }
        McpCommand::Call { tool, arguments, which } => {
            let arguments: Value = config::parse_json(&message_from(arguments)?, "the arguments")?;
            let Value::Object(arguments) = arguments else {
                return Err(StartError::usage(
                    "the arguments must be a JSON object, as in '{\"text\": \"hello\"}'",
                ));
            };
            let spec = spec_for(invocation, &which, Some(&tool))?;
            with_servers(invocation, &spec, async |reports| {
                call(invocation, &spec, reports, &tool, arguments).await
            })
            .await
        }
        McpCommand::Login { server, no_browser, timeout, mcp_config } => {
            let spec = spec_for(invocation, &named(server, mcp_config), None)?;
            let visit = |page: &str| {
                output::note(&format!("Log in at this address:\n{page}"));
                if !no_browser {
                    open_in_browser(page, &invocation.env);
                }
            };
            let servers = Servers::new(&spec.workspace.root, &invocation.env, None, None);
            let result =
                log_in(&servers, &spec.tools.servers[0], Duration::from_secs(timeout), visit).await;
            let words = Words {
                changed: "Logged in to",
                unchanged: "No login is needed, or there is one already, for",
            };
            Ok(conclude(invocation, &spec, result, &words))
        }
        McpCommand::Logout { server, mcp_config } => {
            let spec = spec_for(invocation, &named(server, mcp_config), None)?;
            let words = Words { changed: "Logged out of", unchanged: "There was no login for" };
            Ok(conclude(invocation, &spec, log_out(&spec.tools.servers[0]), &words))
        }
        McpCommand::Serve(flags) => serve(invocation, &flags).await,
    }
}

fn named(server: String, mcp_config: Vec<PathBuf>) -> Which {
    let mut which = Which { mcp_config, ..Which::default() };
    if is_url(&server) {
        which.direct.command.push(server.clone());
    }
    which.server = Some(server);
    which
}

/// A request in which `direct`, if there is one, is the only server.
pub(crate) fn request_with(
    mut input: RunInput,
    direct: Option<(&str, McpServer)>,
) -> Result<RunRequest, StartError> {
    input.choices.sources.no_project_config |= direct.is_some();
    let mut config = input.load_config()?;
    if let Some(why) = config.skipped_servers.take() {
        return Err(why.into());
    }
    let mut request = input.into_request_with(config);
    if let Some((name, server)) = direct {
        request.set_servers([(name.to_owned(), server)].into());
    }
    Ok(request)
}

/// Has at least one server. With a `tool`, only those that it may belong to.
fn spec_for(
    invocation: &Invocation,
    which: &Which,
    tool: Option<&str>,
) -> Result<RunSpec, StartError> {
    let prefixed = tool.filter(|tool| config::mcp_server_of(tool).is_some());
    let name = which
        .server
        .as_deref()
        .or(prefixed.and_then(config::mcp_server_of))
        .unwrap_or(DirectServer::DEFAULT_NAME);
    let mut flags = RunFlags::default();
    flags.tools.mcp_config.clone_from(&which.mcp_config);
    let mut request = request_with(
        invocation.input(&flags)?,
        which.direct.settings().map(|server| (name, server)),
    )?;
    for warning in request.take_warnings() {
        output::warning(&warning);
    }
    let mut servers = request.settings().mcp_servers.clone();
    for (name, _) in servers.extract_if(.., |_, server| server.disabled == Some(true)) {
        output::warning(&format!("the MCP server `{name}` is disabled"));
    }
    let known: Vec<_> = servers.keys().cloned().collect();
    servers.retain(|name, _| {
        which.server.as_ref().is_none_or(|only| only == name)
            && prefixed.is_none_or(|tool| tool.starts_with(&mcp_prefix(name)))
    });
    if servers.is_empty() {
        let known: Vec<_> = known.iter().map(String::as_str).collect();
        let message = if known.is_empty() {
            "there is no MCP server; configure one in mcpServers or .mcp.json, or give one after \
             --, as in `-- node server.js`"
                .to_owned()
        } else {
            format!("there is no MCP server `{name}`; {}", text::suggest(name, &known))
        };
        return Err(StartError::new(StartErrorKind::Mcp, message));
    }
    if which.timeout.is_some() {
        for server in servers.values_mut() {
            server.start_timeout_seconds = which.timeout;
            server.call_timeout_seconds = which.timeout;
        }
    }
    invocation.spec(&request.servers_only(servers))
}

async fn with_servers(
    invocation: &Invocation,
    spec: &RunSpec,
    work: impl AsyncFnOnce(&[ServerReport]) -> u8,
) -> Ended {
    let canceller = signals::cancel_on_signals(signals::TO_STOP);
    let mut servers = Servers::new(&spec.workspace.root, &invocation.env, None, None);
    let secrets = spec.secrets().clone();
    let verbose = invocation.global.verbose;
    servers.listen(move |event| {
        if verbose || matches!(event, EventKind::Warning { .. }) {
            let lines = Renderer::new(output::is_fancy(), true).lines(
                &secrets.mask_all(event),
                &Place::default(),
                "",
            );
            for line in &lines {
                output::painted_note(line);
            }
        }
    });
    let code = tokio::select! {
        code = async { work(&servers.start(&spec.tools.servers).await).await } => code,
        () = canceller.cancelled() => canceller.exit_code().unwrap_or(FAILED),
    };
    servers.shut_down().await;
    Ok(code)
}

async fn call(
    invocation: &Invocation,
    spec: &RunSpec,
    reports: &[ServerReport],
    name: &str,
    arguments: Map<String, Value>,
) -> u8 {
    let result = match find_tool(reports, name) {
        Ok(tool) => call_by_hand(spec, tool, arguments).await.result,
        Err(why) => crate::tools::ToolOutput::error(why.to_string()).result,
    };
    let text = spec.secrets().mask(&result.text);
    if invocation.global.json {
        output::document(
            &json!({ "tool": name, "output": text, "is_error": result.is_error, "images": result.images }),
        );
    } else if result.is_error {
        output::error(&text);
    } else {
        output::line(text.trim_end_matches('\n'));
    }
    if result.is_error { FAILED } else { 0 }
}

/// What is said before a server's name, if its login has changed and if it has not.
struct Words {
    changed: &'static str,
    unchanged: &'static str,
}

#[derive(Serialize)]
struct LoginResult<'a> {
    server: &'a str,
    changed: bool,
    error: Option<String>,
}

/// Says whether the login to the one server of `spec` has changed, or why that failed.
fn conclude(
    invocation: &Invocation,
    spec: &RunSpec,
    result: Result<bool, String>,
    words: &Words,
) -> u8 {
    let server = &spec.tools.servers[0].name;
    let changed = result == Ok(true);
    let error = result.err().map(|why| format!("the MCP server `{server}` {why}"));
    let error = spec.secrets().mask_all(error);
    let exit_code = if error.is_some() { FAILED } else { 0 };
    if invocation.global.json {
        output::document(&LoginResult { server, changed, error });
    } else if let Some(error) = error {
        output::error(&error);
    } else {
        let words = if changed { words.changed } else { words.unchanged };
        output::line(&format!("{words} {server}."));
    }
    exit_code
}

async fn serve(invocation: &Invocation, flags: &RunFlags) -> Ended {
    let request = &invocation.request(flags)?.built_in_tools_only();
    if flags.dry_run {
        return dry_run(invocation, request, "(none)");
    }
    let spec = invocation.spec(request)?;
    warn(&spec, &spec.warnings);
    Ok(serve_tools(&spec, &signals::cancel_on_signals(signals::TO_STOP)).await.unwrap_or_else(
        |why| {
            output::error(&why);
            FAILED
        },
    ))
}
