//! What `mcp list` and `mcp check` print.

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::FAILED;
use crate::cli::dry_run::warn;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output::{self, Report};
use crate::mcp::{Finding, Prompt, Prompts, ServerReport, Severity};
use crate::run::RunSpec;
use crate::text;
use crate::text::counted;

#[derive(Serialize, Deserialize)]
struct ListedServer {
    name: String,
    state: ServerState,
    error: Option<String>,
    start_ms: u64,
    protocol_version: Option<String>,
    tools: Vec<ListedTool>,
    prompts: Vec<Prompt>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ServerState {
    Ready,
    Failed,
}

#[derive(Serialize, Deserialize)]
struct ListedTool {
    name: String,
    /// Absent for the two tools that reckon adds for resources.
    server_name: Option<String>,
    description: String,
    parameters: Value,
    read_only: bool,
    prompt_bytes: usize,
}

impl ListedServer {
    fn of(report: &ServerReport, prompts: Vec<Prompt>, spec: &RunSpec) -> Self {
        let tools = report.specs().map(|(tool, own)| ListedTool {
            name: tool.name.clone(),
            server_name: own.map(str::to_owned),
            description: tool.description.clone(),
            parameters: tool.parameters.clone(),
            read_only: tool.read_only,
            prompt_bytes: tool.size(),
        });
        spec.secrets().mask_all(Self {
            name: report.name.clone(),
            state: if report.failure.is_some() { ServerState::Failed } else { ServerState::Ready },
            error: report.failure.clone(),
            start_ms: report.start_ms,
            protocol_version: report.revision.clone(),
            tools: tools.collect(),
            prompts,
        })
    }

    fn print(&self, describe: impl Fn(&ListedTool) -> String) {
        let Self { name, start_ms, .. } = self;
        output::line(&match (&self.error, &self.protocol_version) {
            (None, Some(version)) => format!(
                "{name}: ready in {start_ms} ms, protocol {version}, {}",
                counted(self.tools.len(), "tool")
            ),
            _ => format!("{name}: failed after {start_ms} ms"),
        });
        output::table(&Vec::from_iter(
            self.tools.iter().map(|tool| [format!("  {}", tool.name), describe(tool)]),
        ));
    }

    fn print_prompts(&self) {
        if self.prompts.is_empty() {
            return;
        }
        output::line(&format!(
            "  {}, which a run does not use:",
            counted(self.prompts.len(), "prompt")
        ));
        output::table(&Vec::from_iter(self.prompts.iter().map(|prompt| {
            let signature = format!("    {}({})", prompt.name, prompt.arguments.join(", "));
            [signature, summary(prompt.description.as_deref().unwrap_or_default())]
        })));
    }
}

fn summary(description: &str) -> String {
    let first_line = description.trim().lines().next().unwrap_or_default();
    text::abridge(first_line, 80).into_owned()
}

#[derive(Serialize)]
struct Listing {
    servers: Vec<ListedServer>,
}

impl Report for Listing {
    fn print_text(&self) {
        for server in &self.servers {
            server.print(|tool| summary(&tool.description));
            server.print_prompts();
            if let Some(why) = &server.error {
                output::error(&format!("the MCP server `{}` {why}", server.name));
            }
        }
    }
}

pub(super) async fn list(invocation: &Invocation, spec: &RunSpec, reports: &[ServerReport]) -> u8 {
    let mut servers = Vec::new();
    let mut warnings = Vec::new();
    let prompts = join_all(reports.iter().map(ServerReport::prompts)).await;
    for (report, Prompts { prompts, flaw }) in reports.iter().zip(prompts) {
        servers.push(ListedServer::of(report, prompts, spec));
        warnings.extend(report.warnings());
        warnings.extend(flaw.map(|flaw| format!("{}: {}", report.name, flaw.message)));
    }
    Listing { servers }.print(invocation.global.json);
    warn(spec, &warnings);
    let is_usable = |report: &ServerReport| {
        report.failure.is_none()
            && (report.left_out.is_empty() || report.specs().any(|(_, own)| own.is_some()))
    };
    if reports.iter().all(is_usable) { 0 } else { FAILED }
}

#[derive(Serialize)]
struct CheckReport {
    ok: bool,
    errors: usize,
    warnings: usize,
    servers: Vec<CheckedServer>,
}

#[derive(Serialize)]
struct CheckedServer {
    #[serde(flatten)]
    server: ListedServer,
    findings: Vec<Finding>,
}

impl Report for CheckReport {
    fn print_text(&self) {
        for CheckedServer { server, findings } in &self.servers {
            server.print(|tool| format!("{:>6} bytes", tool.prompt_bytes));
            let bytes: usize = server.tools.iter().map(|tool| tool.prompt_bytes).sum();
            if bytes > 0 {
                output::line(&format!("  {bytes} bytes in all, about {} tokens", bytes / 4));
            }
            server.print_prompts();
            for finding in findings {
                let label = if finding.severity == Severity::Error { "error" } else { "warning" };
                let tool =
                    finding.tool.as_ref().map_or(String::new(), |tool| format!("`{tool}`: "));
                output::line(&format!("  {label}: {tool}{}", finding.message));
            }
        }
        let errors = counted(self.errors, "error");
        output::line(&format!("{errors}, {}", counted(self.warnings, "warning")));
    }
}

pub(super) async fn check(
    invocation: &Invocation,
    spec: &RunSpec,
    reports: &[ServerReport],
    strict: bool,
) -> u8 {
    let servers = join_all(reports.iter().map(async |report| {
        let prompts = report.prompts().await;
        let probed = report.probe().await;
        let findings: Vec<_> = report.findings(&prompts).into_iter().chain(probed).collect();
        let findings = spec.secrets().mask_all(findings);
        CheckedServer { server: ListedServer::of(report, prompts.prompts, spec), findings }
    }))
    .await;
    let count = |severity| {
        let findings = servers.iter().flat_map(|server| &server.findings);
        findings.filter(|finding| finding.severity == severity).count()
    };
    let errors = count(Severity::Error);
    let warnings = count(Severity::Warning);
    let ok = errors == 0 && !(strict && warnings > 0);
    CheckReport { ok, errors, warnings, servers }.print(invocation.global.json);
    if ok { 0 } else { FAILED }
}
