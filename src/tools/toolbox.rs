//! The tools of one run: which are allowed, which the model is told of, and which one a name means.
//! `dispatch` performs the calls.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Tool, ToolOutput, tool_search};
use crate::config::MCP_PREFIX;
use crate::conversation::{CallResult, ToolSpec};
use crate::process::OutputLimit;
use crate::text;

/// The usual size of a tool in a prompt.
const BYTES_PER_TOOL: usize = 1500;

/// A tool with its spec, so that it is asked for that only once.
#[derive(Clone)]
pub(crate) struct DescribedTool {
    pub(crate) spec: ToolSpec,
    pub(super) tool: Arc<dyn Tool>,
}

impl DescribedTool {
    pub(crate) fn new(tool: Arc<dyn Tool>) -> Self {
        Self { spec: tool.spec(), tool }
    }
}

pub(crate) struct Toolbox {
    allowed: Vec<DescribedTool>,
    /// The names of the tools that exist and are not allowed.
    withheld: Vec<String>,
    /// The pair of tools that stands in for all MCP tools, if there are too many.
    search_tools: Vec<ToolSpec>,
    limit: OutputLimit,
    turns: RwLock<()>,
}

/// What a call comes to.
pub(super) enum Target<'a> {
    Tool {
        tool: &'a DescribedTool,
        arguments: Map<String, Value>,
    },
    /// A refusal, or the result of a search for tools. Nothing is left to run.
    Answered(ToolOutput),
}

impl Target<'_> {
    pub(super) fn may_write(&self) -> bool {
        matches!(self, Self::Tool { tool, .. } if !tool.spec.read_only)
    }
}

/// The right to run a call, for as long as this lives.
pub(super) enum Turn<'a> {
    Shared { _guard: RwLockReadGuard<'a, ()> },
    Alone { _guard: RwLockWriteGuard<'a, ()> },
}

fn is_remote(spec: &ToolSpec) -> bool {
    spec.name.starts_with(MCP_PREFIX)
}

impl Toolbox {
    /// Past `max_remote` MCP tools, the model must search for them.
    pub(crate) fn new(
        tools: Vec<DescribedTool>,
        allows: impl Fn(&str) -> bool,
        max_remote: usize,
        limit: OutputLimit,
    ) -> Self {
        let (allowed, withheld): (Vec<_>, Vec<_>) =
            tools.into_iter().partition(|tool| allows(&tool.spec.name));
        let withheld = withheld.into_iter().map(|tool| tool.spec.name).collect();
        let mut toolbox =
            Self { allowed, withheld, search_tools: Vec::new(), limit, turns: RwLock::new(()) };
        let size: usize = toolbox.remote().map(ToolSpec::size).sum();
        if toolbox.remote().count() > max_remote || size > max_remote.saturating_mul(BYTES_PER_TOOL)
        {
            toolbox.search_tools = tool_search::specs(toolbox.remote());
        }
        toolbox
    }

    /// Every tool that may be called, directly or after a search.
    fn allowed(&self) -> impl Iterator<Item = &ToolSpec> {
        self.allowed.iter().map(|tool| &tool.spec)
    }

    fn remote(&self) -> impl Iterator<Item = &ToolSpec> {
        self.allowed().filter(|spec| is_remote(spec))
    }

    /// The tools that the model is told of.
    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.allowed()
            .filter(|spec| self.search_tools.is_empty() || !is_remote(spec))
            .chain(&self.search_tools)
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.specs().map(|spec| spec.name.as_str()).collect()
    }

    /// Holds a call to the allowlist.
    pub(super) fn look_up(&self, name: &str, arguments: Map<String, Value>) -> Target<'_> {
        let is_taken = self.allowed().any(|spec| spec.name == name);
        if self.search_tools.is_empty() || is_taken {
            return self.look_up_directly(name, arguments);
        }
        match name {
            tool_search::SEARCH => Target::Answered(tool_search::search(&arguments, self.remote())),
            tool_search::CALL => match tool_search::unwrap_call(arguments) {
                Ok((name, arguments)) => self.look_up_directly(&name, arguments),
                Err(why) => Target::Answered(ToolOutput::error(why)),
            },
            _ => self.look_up_directly(name, arguments),
        }
    }

    fn look_up_directly(&self, name: &str, arguments: Map<String, Value>) -> Target<'_> {
        if let Some(tool) = self.allowed.iter().find(|tool| tool.spec.name == name) {
            return Target::Tool { tool, arguments };
        }
        let mut output = ToolOutput::error(self.refusal(name));
        output.result.unanswered = !self.is_withheld(name);
        Target::Answered(output)
    }

    fn is_withheld(&self, name: &str) -> bool {
        self.withheld.iter().any(|withheld| withheld == name)
    }

    fn refusal(&self, name: &str) -> String {
        let offered = self.names();
        if offered.is_empty() {
            return format!("`{name}` is not allowed: this run has no tools.");
        }
        if self.is_withheld(name) {
            let offered = offered.join(", ");
            return format!(
                "`{name}` is not allowed in this run. The allowed tools are: {offered}"
            );
        }
        let all = || self.allowed().map(|spec| spec.name.as_str());
        if let Some(full) = all().find(|full| full.ends_with(&format!("__{name}"))) {
            return format!("unknown tool `{name}`; did you mean `{full}`?");
        }
        let near = text::near(name, all());
        let candidates = if near.is_empty() { &offered } else { &near };
        format!("unknown tool `{name}`; {}", text::suggest(name, candidates))
    }

    /// Calls that only read run side by side, and any other runs alone.
    pub(super) async fn wait_for_turn(&self, may_write: bool) -> Turn<'_> {
        if may_write {
            Turn::Alone { _guard: self.turns.write().await }
        } else {
            Turn::Shared { _guard: self.turns.read().await }
        }
    }

    /// Marks a failure, masks secrets, and cuts the text to the size limit.
    pub(super) fn prepare_for_model(&self, result: &mut CallResult) {
        // Some wires have no flag for a failure, and some refuse an empty result.
        if result.is_error {
            result.text.insert_str(0, "Error: ");
        } else if result.text.trim().is_empty() {
            "(no output)".clone_into(&mut result.text);
        }
        result.text = self.limit.apply(&result.text);
    }

    pub(super) fn mask(&self, result: &mut CallResult) {
        result.text = self.limit.secrets.mask(&result.text).into_owned();
    }
}
