//! What `mcp list` and `mcp check` print.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cli::FAILED;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::mcp::{ServerReport, Severity};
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
    fn of(report: &ServerReport, spec: &RunSpec) -> Self {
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
}

pub(crate) fn list(invocation: &Invocation, spec: &RunSpec, reports: &[ServerReport]) -> u8 {
    let servers: Vec<_> = reports.iter().map(|report| ListedServer::of(report, spec)).collect();
    if invocation.global.json {
        output::document(&json!({ "servers": servers }));
    }
    for server in servers.iter().filter(|_| !invocation.global.json) {
        server.print(|tool| {
            text::abridge(tool.description.trim().lines().next().unwrap_or_default(), 80)
                .into_owned()
        });
        server
            .error
            .iter()
            .for_each(|why| output::error(&format!("the MCP server `{}` {why}", server.name)));
    }
    let is_usable = |report: &ServerReport| {
        report.failure.is_none()
            && (report.left_out.is_empty() || report.specs().any(|(_, own)| own.is_some()))
    };
    crate::cli::dry_run::warn(
        spec,
        &Vec::from_iter(reports.iter().flat_map(ServerReport::left_out_warnings)),
    );
    if reports.iter().all(is_usable) { 0 } else { FAILED }
}

pub(crate) async fn check(
    invocation: &Invocation,
    spec: &RunSpec,
    reports: &[ServerReport],
    strict: bool,
) -> u8 {
    let checked = futures::future::join_all(reports.iter().map(async |report| {
        let last = report.probe().await;
        let findings = Vec::from_iter(report.findings().into_iter().chain(last));
        (ListedServer::of(report, spec), spec.secrets().mask_all(findings))
    }))
    .await;
    let count = |severity| {
        checked
            .iter()
            .flat_map(|(_, findings)| findings)
            .filter(|finding| finding.severity == severity)
            .count()
    };
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    let ok = errors == 0 && !(strict && warnings > 0);
    if invocation.global.json {
        let servers = checked.iter().map(|(server, findings)| {
            let mut server = json!(server);
            server["findings"] = json!(findings);
            server
        });
        output::document(
            &json!({ "ok": ok, "errors": errors, "warnings": warnings, "servers": Vec::from_iter(servers) }),
        );
        return if ok { 0 } else { FAILED };
    }
    for (server, findings) in &checked {
        server.print(|tool| format!("{:>6} bytes", tool.prompt_bytes));
        let bytes: usize = server.tools.iter().map(|tool| tool.prompt_bytes).sum();
        if bytes > 0 {
            output::line(&format!("  {bytes} bytes in all, about {} tokens", bytes / 4));
        }
        for finding in findings {
            let label = if finding.severity == Severity::Error { "error" } else { "warning" };
            let tool = finding.tool.as_ref().map(|tool| format!("`{tool}`: ")).unwrap_or_default();
            output::line(&format!("  {label}: {tool}{}", finding.message));
        }
    }
    output::line(&format!("{}, {}", counted(errors, "error"), counted(warnings, "warning")));
    if ok { 0 } else { FAILED }
}
