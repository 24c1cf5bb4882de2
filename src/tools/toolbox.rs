//! The one door for tool calls: the allowlist on the way in, masking and the cap on the way out.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Map, Value};

use super::{Tool, ToolOutput, tool_search};
use crate::conversation::ToolSpec;
use crate::process::OutputLimit;
use crate::text;

/// The usual size of a tool in a prompt, of which the threshold allows so many.
const BYTES_PER_TOOL: usize = 1500;

pub(crate) struct Toolbox {
    allowed: Vec<(ToolSpec, Arc<dyn Tool>)>,
    withheld: Vec<String>,
    /// The pair of tools that stands in for all MCP tools, if there are too many.
    directory: Vec<ToolSpec>,
    limit: OutputLimit,
}

fn is_remote(spec: &&ToolSpec) -> bool {
    spec.name.starts_with("mcp__")
}

impl Toolbox {
    /// Past `max_remote` MCP tools, the model must search for them.
    pub(crate) fn new(
        tools: Vec<Arc<dyn Tool>>,
        allows: impl Fn(&str) -> bool,
        max_remote: usize,
        limit: OutputLimit,
    ) -> Self {
        let described = tools.into_iter().map(|tool| (tool.spec(), tool));
        let (allowed, withheld): (Vec<_>, Vec<_>) =
            described.partition(|(spec, _)| allows(&spec.name));
        let withheld = withheld.into_iter().map(|(spec, _)| spec.name).collect();
        let mut toolbox = Self { allowed, withheld, directory: Vec::new(), limit };
        let size: usize = toolbox.remote().map(ToolSpec::size).sum();
        if toolbox.remote().count() > max_remote || size > max_remote * BYTES_PER_TOOL {
            toolbox.directory = tool_search::specs(toolbox.remote());
        }
        toolbox
    }

    /// Every tool that may be called, directly or through the directory.
    pub(crate) fn allowed(&self) -> impl Iterator<Item = &ToolSpec> {
        self.allowed.iter().map(|(spec, _)| spec)
    }

    fn remote(&self) -> impl Iterator<Item = &ToolSpec> {
        self.allowed().filter(is_remote)
    }

    /// The tools that the model is told of.
    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.allowed()
            .filter(|spec| self.directory.is_empty() || !is_remote(spec))
            .chain(&self.directory)
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.specs().map(|spec| spec.name.as_str()).collect()
    }

    /// A call that is refused changes nothing either.
    pub(crate) fn may_write(&self, name: &str) -> bool {
        self.allowed().chain(&self.directory).any(|spec| spec.name == name && !spec.read_only)
    }

    pub(crate) async fn call(&self, name: &str, arguments: Map<String, Value>) -> ToolOutput {
        let is_ours = self.allowed().any(|spec| spec.name == name);
        let mut output = match name {
            tool_search::SEARCH if !is_ours && !self.directory.is_empty() => {
                tool_search::search(&arguments, self.remote())
            }

            tool_search::CALL if !is_ours && !self.directory.is_empty() => {
                match tool_search::unwrap_call(arguments) {
                    Ok((name, arguments)) => self.perform(&name, arguments).await,
                    Err(why) => ToolOutput::error(why),
                }
            }
            name => self.perform(name, arguments).await,
        };
        let result = &mut output.result;
        // Some wires have no flag for a failure, and some refuse an empty result.
        if result.is_error {
            result.text.insert_str(0, "Error: ");
        } else if result.text.trim().is_empty() {
            "(no output)".clone_into(&mut result.text);
        }
        result.text = self.limit.apply(&result.text);
        output
    }

    async fn perform(&self, name: &str, arguments: Map<String, Value>) -> ToolOutput {
        let Some((_, tool)) = self.allowed.iter().find(|(spec, _)| spec.name == name) else {
            let mut output = ToolOutput::error(self.refusal(name));
            output.result.unanswered = !self.withheld.iter().any(|withheld| withheld == name);
            return output;
        };
        let call = AssertUnwindSafe(tool.call(Value::Object(arguments))).catch_unwind();
        call.await.unwrap_or_else(|_| ToolOutput::error("the tool crashed"))
    }

    fn refusal(&self, name: &str) -> String {
        let names = self.names();
        if names.is_empty() {
            format!("`{name}` is not allowed: this run has no tools.")
        } else if self.withheld.iter().any(|withheld| withheld == name) {
            format!(
                "`{name}` is not allowed in this run. The allowed tools are: {}",
                names.join(", ")
            )
        } else {
            let all = || self.allowed().map(|spec| spec.name.as_str());
            if let Some(full) = all().find(|full| full.ends_with(&format!("__{name}"))) {
                return format!("unknown tool `{name}`; did you mean `{full}`?");
            }
            let near = text::near(name, all());
            format!(
                "unknown tool `{name}`; {}",
                text::suggest(name, if near.is_empty() { &names } else { &near })
            )
        }
    }
}
