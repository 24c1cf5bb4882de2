//! Makes hooks of the `hooks` in settings files, and settles the trust in a project's.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::findings::{Findings, Topic};
use super::rules::takes_some_tool;
use super::scan::{Scan, TrustNeed};
use crate::config::{Hook, HookEvent, HookGroup, Matcher, parse_typed};
use crate::text;

const KIND: Topic = Topic::Hook;
const MAX_HOOKS: usize = 200;
/// Those of Claude Code and Codex that a run does not have. A file that names one has no typo.
const FOREIGN_EVENTS: &str = "Notification Setup Interrupt SubagentStart StopFailure PostToolBatch \
    UserPromptExpansion InstructionsLoaded MessageDisplay TeammateIdle Permission* *Compact *Change \
    *Changed *Switch Task* Worktree* Elicitation* Directory*";

pub(super) struct HookSource {
    pub(super) file: PathBuf,
    /// For a project's: the folder that it is for, from the top of the workspace.
    pub(super) project_folder: Option<PathBuf>,
    pub(super) hooks: Value,
}

pub(super) fn load(scan: &mut Scan, sources: Vec<HookSource>) -> Vec<Hook> {
    let mut all: Vec<Hook> = Vec::new();
    for source in sources {
        let hooks = parse(&source, &mut scan.findings);
        let file = &source.file;
        if source.project_folder.is_some() && !hooks.is_empty() {
            let value = hooks.iter().map(|it| json!([it.event, it.matcher, it.handler])).collect();
            let lines = hooks.iter().map(|hook| format!("runs on {hook}")).collect();
            if !scan.is_trusted(TrustNeed::of(KIND, file, "hooks", value, lines)) {
                let count = text::counted(hooks.len(), "hook");
                let why = scan.site.untrusted(&format!("the file is not trusted for its {count}"));
                scan.findings.warn(KIND, "hooks", file, why);
                continue;
            }
        }
        for hook in hooks {
            let name = hook.to_string();
            if all.iter().any(|other| other.does_the_same_as(&hook)) {
                scan.findings.unused(KIND, &name, file, "the same hook is there already");
            } else if all.len() == MAX_HOOKS {
                scan.findings.warn(KIND, &name, file, format!("a run has at most {MAX_HOOKS}"));
            } else {
                scan.findings.used(KIND, &name, file, &[]);
                all.push(hook);
            }
        }
    }
    all
}

fn parse(source: &HookSource, findings: &mut Findings) -> Vec<Hook> {
    let file = &source.file;
    let mut hooks = Vec::new();
    if !source.hooks.is_object() && !source.hooks.is_null() {
        findings.warn(KIND, "hooks", file, "it must be an object, with a list for each event");
    }
    for (name, groups) in source.hooks.as_object().into_iter().flatten() {
        let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
        let Some(event) = event_named(name, file, findings) else { continue };
        for group in groups.iter().filter(|group| !group.is_null()) {
            let HookGroup { matcher, hooks: handlers } = match parse_group(group, event) {
                Ok(group) => group,
                Err(why) => {
                    findings.warn(KIND, name, file, why);
                    continue;
                }
            };
            if let Some(doubt) = doubt_about(matcher.as_deref().unwrap_or_default(), event) {
                findings.warn_of_part(KIND, file, doubt);
            }
            for handler in handlers {
                if let Some(kind) = handler.kind.as_deref().filter(|kind| *kind != "command") {
                    let why = format!("its type is `{kind}`, and reckon runs only commands");
                    findings.warn(KIND, name, file, why);
                } else if handler.command.as_ref().is_none_or(|it| it.trim().is_empty()) {
                    findings.warn(KIND, name, file, "it has no `command`");
                } else {
                    let (matcher, project_folder) =
                        (matcher.clone(), source.project_folder.clone());
                    hooks.push(Hook {
                        event,
                        matcher,
                        handler,
                        file: file.display().to_string(),
                        project_folder,
                    });
                }
            }
        }
    }
    hooks
}

/// A misspelt matcher would switch its hooks off in silence.
fn doubt_about(written: &str, event: HookEvent) -> Option<String> {
    let matcher = Matcher::new(Some(written)).ok()?;
    let is_for_calls = event.is_within_work() && event != HookEvent::SubagentStop;
    let why = "matches no built-in tool; names are case-sensitive, as in `Bash` or `Edit|Write`";
    (is_for_calls && !takes_some_tool(written, &matcher))
        .then(|| format!("the matcher `{written}` of {event} {why}"))
}

fn event_named(name: &str, file: &Path, findings: &mut Findings) -> Option<HookEvent> {
    match name.parse::<HookEvent>() {
        Ok(event) => return Some(event),
        Err(_) if FOREIGN_EVENTS.split(' ').any(|pattern| text::wildcard(pattern, name)) => {
            findings.unused(KIND, name, file, "a run has no such event");
        }
        Err(error) => findings.warn(KIND, name, file, error.to_string()),
    }
    None
}

fn parse_group(written: &Value, event: HookEvent) -> Result<HookGroup, String> {
    if written.get("hooks").is_none() {
        return Err(
            r#"each entry must be like {"hooks": [{"type": "command", "command": "..."}]}"#.into(),
        );
    }
    let group: HookGroup = parse_typed(&written.to_string())?;
    let matcher = Matcher::new(group.matcher.as_deref())?;
    if event == HookEvent::SessionStart && !["startup", "resume"].iter().any(|it| matcher.takes(it))
    {
        return Err("its matcher must take `startup` or `resume`. reckon needs no hook for `compact`, as it keeps what a hook said at the start".into());
    }
    Ok(group)
}
