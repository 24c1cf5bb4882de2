//! What stands around a call that the allowlist lets through: the permission rules, and the hooks.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::caller::Caller;
use super::fs::patch::paths_in_patch;
use super::{Identity, ToolOutput};
use crate::attendant::{Attendant, Subject};
use crate::config::{APPLY_PATCH, MCP_PREFIX};
use crate::event::Failure;
use crate::hooks::{CallFacts, Decision, Hooks, Occasion};
use crate::permissions::Permissions;

pub(crate) struct Oversight {
    pub(crate) permissions: Arc<Permissions>,
    pub(crate) hooks: Arc<Hooks>,
    /// Present in a conversation.
    pub(crate) attendant: Option<Attendant>,
}

/// The oversight of one call.
pub(super) struct Overseer<'a> {
    pub(super) oversight: &'a Oversight,
    pub(super) caller: &'a dyn Caller,
    pub(super) identity: &'a Identity,
    pub(super) call_id: &'a str,
    /// What the hooks have to tell the model.
    pub(super) notes: String,
    /// A hook has ended the run, which is to happen once the call has its result.
    pub(super) ending: Option<Failure>,
}

/// A call as hooks are shown it.
struct View<'a> {
    tool: &'a str,
    aliases: &'static [&'static str],
    input: Map<String, Value>,
}

impl Overseer<'_> {
    /// Returns why the call must not run, if it must not. A hook may change its `arguments`.
    pub(super) async fn admit(
        &mut self,
        tool: &str,
        arguments: &mut Map<String, Value>,
    ) -> Result<Option<String>, Failure> {
        // As in Claude Code, hooks are shown a denied command, and not a denied file.
        if tool != "Bash"
            && let Err(refusal) = self.check_rules(tool, arguments)
        {
            return Ok(Some(refusal));
        }
        let mut askers = Vec::new();
        for view in self.views(tool, arguments) {
            let decision = self.run_hooks(&Occasion::PreToolUse(self.facts(&view))).await?;
            if self.ending.is_some() {
                return Ok(Some("the call was not run, as a hook ended the run.".to_owned()));
            }
            if let Some(why) = decision.objection() {
                return Ok(Some(format!("a hook refused the call: {why}")));
            }
            askers.extend(decision.questions.iter().map(|why| format!("a hook ({why})")));
            match decision.new_input {
                Some(_) if view.tool != tool => {
                    return Ok(Some(
                        "a hook must change this call, and cannot change a patch. Use Edit."
                            .to_owned(),
                    ));
                }
                Some(changed) => *arguments = changed,
                None => {}
            }
        }
        if let Err(refusal) = self.check_rules(tool, arguments) {
            return Ok(Some(refusal));
        }
        Ok(self.get_consent(tool, arguments, askers).await.err())
    }

    /// Asks the user once for each of the `askers`, and for each rule that wants it.
    async fn get_consent(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        mut askers: Vec<String>,
    ) -> Result<(), String> {
        let Some(attendant) = &self.oversight.attendant else { return Ok(()) };
        for view in self.views(tool, arguments) {
            let rules = self.oversight.permissions.rules_that_ask(view.tool, &view.input);
            askers.extend(rules.into_iter().map(|rule| format!("the rule {rule}")));
        }
        for asker in askers.into_iter().unique() {
            let (call_id, input) = (self.call_id.to_owned(), arguments.clone().into());
            if !attendant
                .allows(Subject::Call { call_id, tool: tool.to_owned(), input, asker })
                .await
            {
                return Err("the user did not allow this call. Do not work around that.".to_owned());
            }
        }
        Ok(())
    }

    fn check_rules(&self, tool: &str, arguments: &Map<String, Value>) -> Result<(), String> {
        let mut all = [&self.oversight.permissions].into_iter().chain(&self.identity.rights.rules);
        all.try_for_each(|rules| rules.check_call(tool, arguments))
    }

    /// Comes after a call that has run. A hook may replace its `output`.
    pub(super) async fn review(
        &mut self,
        tool: &str,
        arguments: &Map<String, Value>,
        output: &mut ToolOutput,
    ) -> Result<(), Failure> {
        let has_failed = output.result.is_error || output.exit_code.is_some_and(|code| code != 0);
        for view in self.views(tool, arguments) {
            let (call, text) = (self.facts(&view), &output.result.text);
            let occasion = if has_failed {
                Occasion::PostToolUseFailure { call, error: text }
            } else {
                Occasion::PostToolUse { call, tool_response: response(&view, text) }
            };
            let decision = self.run_hooks(&occasion).await?;
            if let Some(why) = decision.objection() {
                self.notes += &format!("\n\nThe call has run, and a hook objects:\n{why}");
            }
            if let Some(text) = decision.new_output {
                output.result.text = text;
                output.result.unsent = None;
                output.result.images.clear();
            }
        }
        Ok(())
    }

    async fn run_hooks(&mut self, occasion: &Occasion<'_>) -> Result<Decision, Failure> {
        let hooks = &self.oversight.hooks;
        if !hooks.wait_for(occasion) {
            return Ok(Decision::default());
        }
        self.caller.before_write().await;
        let decision = hooks.run(occasion, self.identity.label.as_ref()).await;
        decision.runs.iter().try_for_each(|run| self.caller.record_hook(run.clone()))?;
        self.notes += &decision.addition();
        self.ending = self.ending.take().or(decision.check_run_goes_on().err());
        Ok(decision)
    }

    /// Hooks expect an absolute `file_path`. A patch is an Edit of each of its files.
    fn views<'t>(&self, tool: &'t str, arguments: &Map<String, Value>) -> Vec<View<'t>> {
        if self.oversight.hooks.is_empty() && self.oversight.attendant.is_none() {
            return Vec::new();
        }
        let places = self.oversight.permissions.places();
        let absolute = |path: &str| Value::from(places.name(&places.cwd, path).to_string_lossy());
        let mut input = arguments.clone();
        if let (APPLY_PATCH, Some(patch)) = (tool, arguments.get("input").and_then(Value::as_str)) {
            let edit_of = |path: &str| {
                let fields = [("file_path", absolute(path)), ("command", patch.into())];
                let input =
                    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
                View { tool: "Edit", aliases: &["Write", APPLY_PATCH], input }
            };
            return paths_in_patch(patch).map(|path| edit_of(&path)).collect();
        }
        if matches!(tool, "Read" | "Write" | "Edit")
            && let Some(path) = arguments.get("file_path").and_then(Value::as_str)
        {
            input.insert("file_path".to_owned(), absolute(path));
        }
        vec![View { tool, aliases: if tool == "Agent" { &["Task"] } else { &[] }, input }]
    }
}

impl<'a> Overseer<'a> {
    fn facts<'v>(&self, view: &'v View) -> CallFacts<'v>
    where
        'a: 'v,
    {
        CallFacts {
            tool_name: view.tool,
            tool_input: &view.input,
            tool_use_id: self.call_id,
            aliases: view.aliases,
        }
    }
}

/// The fields of Claude Code's results that hooks most often read.
fn response(view: &View, text: &str) -> Value {
    let file = view.input.get("file_path");
    match view.tool {
        "Bash" => json!({ "stdout": text, "stderr": "", "interrupted": false }),
        "Read" => json!({ "type": "text", "file": { "filePath": file, "content": text } }),
        "Write" | "Edit" => json!({ "filePath": file, "success": true }),
        tool if tool.starts_with(MCP_PREFIX) => json!([{ "type": "text", "text": text }]),
        _ => json!({ "content": text }),
    }
}
