//! Gives each MCP tool a name that every provider takes, that is unique, and that stays the same.

use std::collections::{HashMap, HashSet};

use super::finding::{Finding, Severity};
use super::report::ServerReport;
use crate::config::{legal_name, mcp_prefix};
use crate::text;

const MAX_NAME: usize = 64;
const HASH: usize = 8;

/// Sets the name in each tool's spec.
pub(crate) fn assign(reports: &mut [ServerReport]) {
    let plain = |server: &str, tool: &str| mcp_prefix(server) + &legal_name(tool);
    let mut uses: HashMap<String, usize> = HashMap::new();
    for report in reports.iter() {
        for tool in &report.tools {
            *uses.entry(plain(&report.name, tool.operation.bare_name())).or_default() += 1;
        }
    }
    let mut taken = HashSet::new();
    for ServerReport { name: server, tools, findings, .. } in reports {
        for tool in tools {
            let own = tool.own_name().map(str::to_owned);
            let mut name = plain(server, tool.operation.bare_name());
            // Of those that collide, the first whose name needed no change keeps it.
            let unchanged = own.as_ref().is_some_and(|own| name == format!("mcp__{server}__{own}"));
            let is_free = (uses[&name] == 1 || unchanged) && taken.insert(name.clone());
            let mut why = None;
            if own.as_ref().is_some_and(|own| legal_name(own) != *own) {
                why = Some("Anthropic and OpenAI take only A-Z a-z 0-9 _ - in a name");
            }
            if name.len() > MAX_NAME || !is_free {
                why = Some(if is_free {
                    "Anthropic and OpenAI take at most 64 characters, prefix included"
                } else {
                    "its name collides with another"
                });
                let hash = text::digest(format!("{server}\0{}", own.as_deref().unwrap_or(&name)));
                name = format!("{}_{}", text::head(&name, MAX_NAME - HASH - 1), &hash[..HASH]);
            }
            if let Some(why) = why
                && own.is_some()
            {
                findings.push(Finding {
                    severity: Severity::Warning,
                    tool: own,
                    message: format!("{why}; it is offered as {name}"),
                });
            }
            tool.spec.name = name;
        }
    }
}
