//! Finds the tool that a person means by a name.

use std::sync::Arc;

use itertools::Itertools;

use super::remote_tool::RemoteTool;
use super::report::ServerReport;
use crate::config::mcp_prefix;
use crate::mcp::error::McpError;
use crate::text;
use crate::tools::Tool;

/// `name` is the model's name for the tool, or the server's own, with or without the prefix.
/// Every server must have started, as one that did not might have a tool of that name too.
pub(crate) fn find_tool(reports: &[ServerReport], name: &str) -> Result<Arc<dyn Tool>, McpError> {
    for report in reports {
        if let Some(fault) = &report.failure {
            return Err(McpError::Server { server: report.name.clone(), fault: fault.clone() });
        }
    }
    let all = || reports.iter().flat_map(|report| &report.tools);
    let mut found = all().filter(|tool| tool.spec.name == name).collect_vec();
    if found.is_empty() {
        found = reports.iter().flat_map(|report| by_own_name(report, name)).collect();
    }
    let tool = name.to_owned();
    match found[..] {
        [only] => Ok(Arc::new(only.clone())),
        [_, _, ..] => Err(McpError::AmbiguousTool { tool }),
        [] => Err(match why_left_out(reports, name) {
            Some(why) => McpError::ToolLeftOut { tool, why: why.clone() },
            None => {
                let known = all().map(|tool| tool.spec.name.as_str()).collect_vec();
                McpError::UnknownTool { tool, advice: text::suggest(name, &known) }
            }
        }),
    }
}

fn by_own_name<'a>(report: &'a ServerReport, name: &str) -> impl Iterator<Item = &'a RemoteTool> {
    report.tools.iter().filter(move |tool| means(name, &report.name, tool.operation.bare_name()))
}

fn why_left_out<'a>(reports: &'a [ServerReport], name: &str) -> Option<&'a String> {
    reports.iter().find_map(|report| {
        let (_, why) = report.left_out.iter().find(|(own, _)| means(name, &report.name, own))?;
        Some(why)
    })
}

fn means(name: &str, server: &str, own_name: &str) -> bool {
    name == own_name || name.strip_prefix(&mcp_prefix(server)) == Some(own_name)
}
