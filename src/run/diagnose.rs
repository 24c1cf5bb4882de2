//! Tries what a run depends on, without calling a model.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::RunSpec;
use super::session::Services;
use crate::advice::Control;
use crate::config::{CliConfig, Kind, Login, Provider};
use crate::environment::Environment;
use crate::files;
use crate::git::{Git, OLDEST_GIT};
use crate::model::{ModelSetup, chat_template_takes_tools};
use crate::process::version_of;
use crate::runners::CliSetup;
use crate::text::counted;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
pub(crate) struct Diagnostic {
    pub(crate) name: &'static str,
    pub(crate) level: Level,
    pub(crate) detail: String,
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
pub(crate) struct Diagnosis {
    pub(crate) ok: bool,
    pub(crate) findings: Vec<Diagnostic>,
}

/// `spec` is the run that would start in `cwd`, or why none would.
pub(crate) async fn diagnose(
    cwd: &Path,
    env: &Environment,
    spec: Result<RunSpec, String>,
) -> Diagnosis {
    let mut findings = vec![
        Diagnostic::new("reckon", Level::Ok, env!("CARGO_PKG_VERSION")),
        Diagnostic::of("git", Level::Warning, git(cwd, env).await),
        Diagnostic::of("state", Level::Error, writable_home(env)),
    ];
    match spec {
        Err(why) => findings.push(Diagnostic::new("config", Level::Error, why)),
        Ok(spec) => {
            findings.extend(config(&spec));
            findings.extend(models(&spec).await);
            findings.extend(clis(cwd, env, &spec).await);
            findings.extend(processes(&spec).await);
            for finding in &mut findings {
                finding.detail = spec.secrets().mask(&finding.detail).into_owned();
            }
        }
    }
    let ok = findings.iter().all(|finding| finding.level != Level::Error);
    Diagnosis { ok, findings }
}

async fn git(cwd: &Path, env: &Environment) -> Result<String, String> {
    match Git::at(cwd, env).version().await {
        Err(why) => Err(format!("{why}; without it, runs cannot be diffed or undone")),
        Ok(version) if OLDEST_GIT.is_after(&version) => Err(format!(
            "{version}; reckon supports git {OLDEST_GIT} or later, and snapshots and jobs may fail \
             until you update it"
        )),
        Ok(version) => Ok(version),
    }
}

fn config(spec: &RunSpec) -> Vec<Diagnostic> {
    let checks = match spec.checks.commands.len() {
        0 => "no check is set (`reckon init` looks for some)".to_owned(),
        count => counted(count, "check"),
    };
    let summary = format!("agent {}, {checks}", spec.agent.name());
    let mut findings = vec![Diagnostic::new("config", Level::Ok, summary)];
    for (kind, detail) in spec.extensions.findings.rows() {
        findings.push(Diagnostic::new(kind.as_str(), Level::Ok, detail));
    }
    for warning in &spec.warnings {
        findings.push(Diagnostic::new("config", Level::Warning, warning));
    }
    findings
}

fn writable_home(env: &Environment) -> Result<String, String> {
    let home = env.reckon_home().map_err(|error| error.to_string())?;
    let tried = files::create_private_dir(&home).and_then(|()| tempfile::tempfile_in(&home));
    tried
        .map(|_| home.display().to_string())
        .map_err(|error| format!("cannot write in {}: {error}; set RECKON_HOME", home.display()))
}

async fn models(spec: &RunSpec) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for setup in spec.agent.models() {
        findings.extend(model(setup, spec).await);
    }
    findings
}

async fn model(setup: &ModelSetup, spec: &RunSpec) -> Vec<Diagnostic> {
    let endpoint = &setup.endpoint;
    if let Some(advice) = &endpoint.missing_key {
        return vec![Diagnostic::new("key", Level::Error, advice.worded(spec.front))];
    }
    let mut findings = vec![Diagnostic::new(
        "model",
        Level::Ok,
        format!("{} ({}) {}", endpoint.model, endpoint.provider, endpoint.base_url),
    )];
    if !matches!(endpoint.login, Login::None) {
        let found = if endpoint.key().is_some() { "found in" } else { "to be taken from" };
        let message = format!("{found} {}; not tried", endpoint.login.source());
        findings.push(Diagnostic::new("key", Level::Ok, message));
    }
    if matches!(endpoint.provider, Provider::OpenAiCompatible | Provider::Ollama) {
        let tried = match chat_template_takes_tools(setup).await {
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
async fn clis(cwd: &Path, env: &Environment, spec: &RunSpec) -> Vec<Diagnostic> {
    let chosen = spec.agent.cli();
    let others =
        Kind::VENDORS.into_iter().filter(|kind| chosen.is_none_or(|cli| cli.kind != *kind));
    let others = others.flat_map(|kind| CliSetup::of_vendor(kind, &CliConfig::default(), cwd, env));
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
            Some(program) => match version_of(program, env).await {
                Ok(version) => return installed(&cli, &version, program),
                Err(why) => Err(why),
            },
        };
        Diagnostic::of(cli.kind.as_str(), if_not, version)
    });
    futures::future::join_all(findings).await
}

fn installed(cli: &CliSetup, version: &str, program: &Path) -> Diagnostic {
    let found = format!("{version} ({})", program.display());
    match cli.outdated(version) {
        Some(advice) => {
            Diagnostic::new(cli.kind.as_str(), Level::Warning, format!("{found}; {advice}"))
        }
        None => Diagnostic::new(cli.kind.as_str(), Level::Ok, found),
    }
}

/// Runs a command in the real sandbox, and starts the MCP servers.
async fn processes(spec: &RunSpec) -> Vec<Diagnostic> {
    let mut services = Services::new(spec);
    let asked = services.shell.run("echo \"$BASH_VERSION\"", Duration::from_secs(10), |_| {});
    let bash = match asked.await {
        Ok(ran) if ran.succeeded() => Ok(ran.output.trim().to_owned()),
        Ok(ran) => Err(ran.output),
        Err(error) => Err(format!("cannot start bash: {error}")),
    };
    let sandbox = if spec.tools.sandbox.is_enforced() {
        Ok(format!("{}, enforced", spec.tools.sandbox.mode))
    } else {
        Err(format!("{}, not enforced", spec.tools.sandbox.mode))
    };
    let mut findings = vec![
        Diagnostic::of("bash", Level::Error, bash),
        Diagnostic::of("sandbox", Level::Warning, sandbox),
    ];
    if let Err(error) = services.check_firewall(spec).await {
        findings.push(Diagnostic::new("hosts", Level::Error, error.worded(spec.front).message));
    }
    let withheld = spec.withheld_variables();
    if !withheld.is_empty() {
        findings.push(Diagnostic::new(
            "withheld",
            Level::Ok,
            format!(
                "commands do not get {} (see {})",
                withheld.join(", "),
                spec.front.name(Control::PassEnv)
            ),
        ));
    }
    match services.connect(spec).await.map(|connected| connected.warnings) {
        Err(error) => {
            findings.push(Diagnostic::new("mcp", Level::Error, error.worded(spec.front).message))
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
