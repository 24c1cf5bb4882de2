//! Makes denials of the rules that people write, and says why if one cannot be used.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::findings::{Findings, Topic};
use crate::config::{
    APPLY_PATCH, BuiltInTool, ConfigError, LoopTool, Matcher, PermissionSettings, Rule,
    may_name_a_tool,
};
use crate::permissions::Denial;
use crate::text;

const OWN_SOURCE: &str = "reckon's settings";
const ALLOW_IS_IDLE: &str = "a call that matches no rule is allowed anyway";
/// The tools of Claude Code's that reckon has no counterpart of. A rule that names one has no typo.
const FOREIGN_TOOLS: &str = "Artifact AskUserQuestion BashOutput Cron* Enter* Exit* KillBash KillShell \
    LS LSP ListMcpResources* Monitor MultiEdit Notebook* PowerShell ReadMcpResource* SendMessage \
    SlashCommand Task* Team* Todo* ToolSearch WebFetch WebSearch";

/// Takes the lists out of the `permissions` of one of Claude Code's files. `project_folder` is as
/// in a [`Denial`].
pub(super) fn take_from(
    permissions: &mut Map<String, Value>,
    file: &Path,
    project_folder: &Option<PathBuf>,
    findings: &mut Findings,
) -> Result<Vec<Denial>, ConfigError> {
    let mut denials = Vec::new();
    for (key, asks) in [("deny", false), ("ask", true)] {
        let entries = match permissions.shift_remove(key).unwrap_or_default() {
            Value::Null => Vec::new(),
            Value::Array(entries) => entries,
            one => vec![one],
        };
        for entry in entries {
            let lost = || {
                are_lost(&format!("{}: `{key}` must be a list of rules in quotes", file.display()))
            };
            for rule in Rule::list(&[entry.as_str().ok_or_else(lost)?]) {
                let name = format!("{key} {rule}");
                let rule = as_ours(rule);
                match fault_of(&rule, &[]) {
                    Some(Fault::Foreign(why)) => findings.unused(Topic::Rule, &name, file, why),
                    Some(Fault::Idle(why) | Fault::Mistake(why)) => {
                        findings.warn(Topic::Rule, &name, file, why)
                    }
                    None => {
                        findings.used(Topic::Rule, &name, file, &[]);
                        let source = file.display().to_string();
                        denials.push(Denial {
                            rule,
                            asks,
                            source,
                            project_folder: project_folder.clone(),
                        });
                    }
                }
            }
        }
    }
    if permissions.shift_remove("allow").is_some_and(|list| list != Value::Array(Vec::new())) {
        findings.unused(Topic::Rule, "allow", file, ALLOW_IS_IDLE);
    }
    Ok(denials)
}

/// To go on without a file's rules would let through what they deny.
pub(super) fn are_lost(why: &dyn std::fmt::Display) -> ConfigError {
    ConfigError::invalid(format!("{why}. Mend it, as its permission rules would not hold"))
}

/// Those of reckon's config and flags, in which a mistake is an error. `custom` names further tools.
pub(crate) fn rules_of_own(
    settings: &PermissionSettings,
    custom: &[&str],
    findings: &mut Findings,
) -> Result<Vec<Denial>, ConfigError> {
    let file = Path::new(OWN_SOURCE);
    let mut denials = Vec::new();
    for (key, asks, list) in [("deny", false, &settings.deny), ("ask", true, &settings.ask)] {
        for mut rule in list.iter().flatten().flat_map(|entry| Rule::list(&[entry])) {
            let name = format!("{key} {rule}");
            if !custom.contains(&rule.tool.as_str()) {
                rule = as_ours(rule);
            }
            match fault_of(&rule, custom) {
                Some(Fault::Foreign(why)) => findings.unused(Topic::Rule, &name, file, why),
                Some(Fault::Idle(why)) => findings.warn(Topic::Rule, &name, file, why),
                Some(Fault::Mistake(why)) => {
                    return Err(ConfigError::invalid(format!("cannot {key} `{rule}`: {why}")));
                }
                None => {
                    findings.used(Topic::Rule, &name, file, &[]);
                    denials.push(Denial { asks, ..Denial::of(rule, OWN_SOURCE) });
                }
            }
        }
    }
    if settings.allow.as_ref().is_some_and(|rules| !rules.is_empty()) {
        findings.unused(Topic::Rule, "allow", file, ALLOW_IS_IDLE);
    }
    Ok(denials)
}

/// Why a rule is not used.
enum Fault {
    /// It is for a tool that reckon lacks, and so holds anyway.
    Foreign(String),
    Idle(String),
    Mistake(String),
}

fn fault_of(rule: &Rule, custom: &[&str]) -> Option<Fault> {
    let tool = rule.tool.as_str();
    let is_known = is_known_tool(tool) || may_name_a_tool(tool, custom);
    Some(if tool.contains('(') {
        Fault::Mistake("its brackets do not pair".to_owned())
    } else if !is_known && FOREIGN_TOOLS.split(' ').any(|it| text::wildcard(it, tool)) {
        Fault::Foreign(format!("reckon has no tool {tool}"))
    } else if !is_known {
        Fault::Mistake(format!("there is no tool `{tool}`; {}", text::suggest(tool, &tool_names())))
    } else if rule.has_idle_pattern() {
        Fault::Mistake(format!("{tool} takes no pattern; give its name alone"))
    } else if rule.pattern.as_ref().is_some_and(|it| it.starts_with('!') && tool != "Bash") {
        Fault::Idle("a rule cannot make an exception to another".to_owned())
    } else {
        return None;
    })
}

/// Whether it takes a tool of reckon's or of Claude Code's, or may take one of an MCP server.
pub(super) fn takes_some_tool(written: &str, matcher: &Matcher) -> bool {
    let foreign = FOREIGN_TOOLS.split_whitespace().map(|name| name.trim_end_matches('*'));
    written.contains("mcp")
        || foreign.into_iter().any(|name| written.contains(name))
        || tool_names().into_iter().chain([APPLY_PATCH]).any(|name| matcher.takes(name))
}

fn tool_names() -> Vec<&'static str> {
    BuiltInTool::ALL.iter().map(|tool| tool.name).chain(LoopTool::ALL.map(LoopTool::name)).collect()
}

pub(super) fn is_known_tool(name: &str) -> bool {
    may_name_a_tool(name, &tool_names())
}

/// Under the name that reckon has for its tool.
pub(super) fn as_ours(rule: Rule) -> Rule {
    let tool = match (rule.tool.as_str(), &rule.pattern) {
        ("Task", _) => LoopTool::Agent.name(),
        ("MultiEdit" | "NotebookEdit", Some(_)) => "Edit",
        _ => return rule,
    };
    Rule { tool: tool.to_owned(), ..rule }
}
