//! `doctor`: tries what a run depends on, without calling a model.

use std::time::Duration;

use serde::Serialize;

use crate::advice::Front;
use crate::cli::FAILED;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output::{self, Report};
use crate::config::{CliConfig, Kind, Provider};
use crate::files;
use crate::git::Git;
use crate::model::chat_template_takes_tools;
use crate::process::version_of;
use crate::run::{RunSpec, Services};
use crate::runners::CliSetup;
use crate::text::counted;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Diagnostic {
    name: &'static str,
    level: Level,
    detail: String,
}

impl Diagnostic {
    fn new(name: &'static str, level: Level, detail: impl Into<String>) -> Self {
        Self { name, level, detail: detail.into() }
    }

    fn of(name: &'static str, if_not: Level, tried: Result<String, impl ToString>) -> Self {
        tried.map_or_else(
            |why| Self::new(name, if_not, why.to_string()),
            |detail| Self::new(name, Level::Ok, detail),
        )
    }
}

#[derive(Serialize)]
struct Diagnosis {
    ok: bool,
    findings: Vec<Diagnostic>,
}

impl Report for Diagnosis {
    fn print_text(&self) {
        let mut rows = Vec::new();
        for found in &self.findings {
            let level = match found.level {
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Error => "error",
            };
            rows.push([level.to_owned(), found.name.to_owned(), found.detail.clone()]);
        }
        output::table(&rows);
    }
}

pub(crate) async fn run(invocation: &Invocation, flags: &RunFlags) -> u8 {
    let git = Git::at(&invocation.cwd, &invocation.env).line(&["--version"]).await;
    let mut findings = vec![
        Diagnostic::new("reckon", Level::Ok, env!("CARGO_PKG_VERSION")),
        Diagnostic::of(
            "git",
            Level::Warning,
            git.map_err(|why| format!("{why}; without it, runs cannot be diffed or undone")),
        ),
        Diagnostic::of("state", Level::Error, writable_home(invocation)),
    ];
    match invocation.request(flags).and_then(|request| invocation.spec(&request)) {
        Err(error) => {
            findings.push(Diagnostic::new("config", Level::Error, error.worded(Front::Run).message))
        }
        Ok(spec) => {
            findings.push(Diagnostic::new(
                "config",
                Level::Ok,
                format!(
                    "agent {}, {}",
                    spec.agent.name(),
                    counted(spec.checks.commands.len(), "check")
                ),
            ));
            findings.extend(
                spec.warnings
                    .iter()
                    .map(|warning| Diagnostic::new("config", Level::Warning, warning)),
            );
            findings.extend(model(&spec).await);
            findings.extend(clis(invocation, &spec).await);
            findings.extend(processes(&spec).await);
            for finding in &mut findings {
                finding.detail = spec.secrets().mask(&finding.detail).into_owned();
            }
        }
    }

    let ok = findings.iter().all(|finding| finding.level != Level::Error);
    Diagnosis { ok, findings }.print(invocation.global.json);
    if ok { 0 } else { FAILED }
}

fn writable_home(invocation: &Invocation) -> Result<String, String> {
    let home = invocation.env.reckon_home().map_err(|error| error.to_string())?;
    let tried = files::create_private_dir(&home).and_then(|()| tempfile::tempfile_in(&home));
    tried
        .map(|_| home.display().to_string())
        .map_err(|error| format!("cannot write in {}: {error}; set RECKON_HOME", home.display()))
}

async fn model(spec: &RunSpec) -> Vec<Diagnostic> {
    let Some(endpoint) = spec.agent.model().map(|model| &model.endpoint) else { return Vec::new() };
    if let Some(advice) = &endpoint.missing_key {
        return vec![Diagnostic::new("key", Level::Error, advice.worded(Front::Run))];
    }
    let mut findings = vec![Diagnostic::new(
        "model",
        Level::Ok,
        format!("{} ({}) {}", endpoint.model, endpoint.provider, endpoint.base_url),
    )];
    findings.extend(endpoint.key.iter().map(|key| {
        Diagnostic::new("key", Level::Ok, format!("found in {}; not tried", key.source()))
    }));
    if matches!(endpoint.provider, Provider::OpenAiCompatible | Provider::Ollama) {
        let tried = match chat_template_takes_tools(endpoint).await {
            Ok(Some(false)) => Err("its chat template knows no tools, so it drops them silently; start it with --jinja and a template that does".to_owned()),
            Ok(Some(true)) => Ok("answers, and its chat template takes tools".to_owned()),
            Ok(None) => Ok("answers".to_owned()),
            Err(why) => Err(format!("cannot reach {}: {why}", endpoint.base_url)),
        };
        findings.push(Diagnostic::of("server", Level::Error, tried));
    }
    findings
}

/// Each vendor's CLI and its version. Only the one that the config chooses must be there.
async fn clis(invocation: &Invocation, spec: &RunSpec) -> Vec<Diagnostic> {
    let chosen = spec.agent.cli();
    let others =
        Kind::VENDORS.into_iter().filter(|kind| chosen.is_none_or(|cli| cli.kind != *kind));
    let others = others.flat_map(|kind| {
        CliSetup::of_vendor(kind, &CliConfig::default(), &invocation.cwd, &invocation.env)
    });
    let all = chosen
        .cloned()
        .map(|cli| (cli, Level::Error))
        .into_iter()
        .chain(others.map(|cli| (cli, Level::Ok)));
    let findings = all.map(async |(cli, if_not)| {
        let version = match &cli.program {
            None if if_not == Level::Ok => Err("not installed, and not needed".to_owned()),
            None => Err(cli.missing().unwrap_or_default()),
            // A program of the repository's own is not started outside the sandbox.
            Some(program)
                if cli.kind == Kind::Process || program.starts_with(&spec.workspace.root) =>
            {
                Ok(program.display().to_string())
            }
            Some(program) => version_of(program, &invocation.env)
                .await
                .map(|version| format!("{version} ({})", program.display())),
        };
        Diagnostic::of(cli.kind.as_str(), if_not, version)
    });
    futures::future::join_all(findings).await
}

/// Runs a command in the real sandbox, and starts the MCP servers.
async fn processes(spec: &RunSpec) -> Vec<Diagnostic> {
    let mut services = Services::new(spec);
    let bash = match services.shell.run("echo \"$BASH_VERSION\"", Duration::from_secs(10)).await {
        Ok(ran) if ran.succeeded() => Ok(ran.output.trim().to_owned()),
        Ok(ran) => Err(ran.output),
        Err(error) => Err(format!("cannot start bash: {error}")),
    };
    let sandbox = match spec.tools.sandbox.is_enforced() {
        true => Ok(format!("{}, enforced", spec.tools.sandbox.mode)),
        false => Err(format!("{}, not enforced", spec.tools.sandbox.mode)),
    };
    let mut findings = vec![
        Diagnostic::of("bash", Level::Error, bash),
        Diagnostic::of("sandbox", Level::Warning, sandbox),
    ];
    let withheld = spec.withheld_variables();
    if !withheld.is_empty() {
        findings.push(Diagnostic::new(
            "withheld",
            Level::Ok,
            format!("commands do not get {} (see --pass-env)", withheld.join(", ")),
        ));
    }
    match services.connect(spec).await.map(|connected| connected.warnings) {
        Err(error) => {
            findings.push(Diagnostic::new("mcp", Level::Error, error.worded(Front::Run).message))
        }
        Ok(warnings) if warnings.is_empty() => findings.push(Diagnostic::new(
            "mcp",
            Level::Ok,
            counted(spec.tools.servers.len(), "server"),
        )),
        Ok(warnings) => findings.extend(
            warnings.into_iter().map(|warning| Diagnostic::new("mcp", Level::Warning, warning)),
        ),
    }
    services.shut_down().await;
    findings
}
