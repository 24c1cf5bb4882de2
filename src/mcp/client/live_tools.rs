//! The tools that a run's servers have now. Does not know which are allowed.

use async_trait::async_trait;
use futures::future::join_all;
use tokio::sync::Mutex;

use super::names;
use super::report::ServerReport;
use crate::config::mcp_prefix;
use crate::tools::{DescribedTool, Doubt, ToolSource};

/// A server may change its tools at every call, and each warning goes into the journal.
const MAX_WARNINGS: usize = 100;

pub(crate) struct LiveTools(Mutex<State>);

struct State {
    reports: Vec<ServerReport>,
    /// What the user has been told.
    warnings: Vec<String>,
}

impl LiveTools {
    /// The reports' own warnings are taken to have been given.
    pub(crate) fn new(reports: Vec<ServerReport>) -> Self {
        Self(Mutex::new(State { reports, warnings: Vec::new() }))
    }
}

#[async_trait]
impl ToolSource for LiveTools {
    async fn list_again(&self, doubt: Doubt<'_>) -> Option<Vec<DescribedTool>> {
        let mut state = self.0.lock().await;
        let State { reports, warnings } = &mut *state;
        let renewals = join_all(reports.iter_mut().map(|report| renew(report, doubt))).await;
        if renewals.iter().all(Option::is_none) {
            return None;
        }
        for (report, said) in reports.iter().zip(renewals) {
            for warning in said.into_iter().flatten() {
                if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
                    report.connection.warn(warning.clone());
                    warnings.push(warning);
                }
            }
        }
        names::assign(reports);
        // Only `mcp check` reads these, and each assignment adds to them.
        reports.iter_mut().for_each(|report| report.findings.clear());
        Some(reports.iter().flat_map(ServerReport::tools).collect())
    }
}

/// If there is cause, lists a server's tools again, and returns what there is to warn of.
async fn renew(report: &mut ServerReport, doubt: Doubt<'_>) -> Option<Vec<String>> {
    let is_doubted = match doubt {
        Doubt::None => false,
        Doubt::Missing(tool) => tool.starts_with(&mcp_prefix(&report.name)),
        Doubt::All => report.may_change,
    };
    if !report.connection.stale.take() && !is_doubted {
        return None;
    }
    let name = &report.name;
    let offer = match report.connection.list_again().await? {
        Ok(offer) => offer,
        Err(why) => {
            let warning = format!(
                "the MCP server `{name}` keeps the tools that it had: asked for them again, it {why}"
            );
            return Some(vec![warning]);
        }
    };
    let renewed = ServerReport::new(&report.connection, Ok(offer), report.start_ms);
    let earlier_warnings = report.warnings();
    let mut warnings = renewed.warnings();
    warnings.retain(|warning| !earlier_warnings.contains(warning));
    let is_new = |tool: &str| report.tools.iter().all(|known| known.operation.bare_name() != tool);
    if !report.may_change && renewed.tools.iter().any(|tool| is_new(tool.operation.bare_name())) {
        warnings.push(format!(
            "the MCP server `{name}` has added a tool, though it does not declare \
             tools.listChanged; a vendor's CLI cannot call that tool, and some models will not"
        ));
    }
    *report = renewed;
    Some(warnings)
}
