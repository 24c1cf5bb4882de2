//! The tools of one run: which are allowed, which the model is told of, and which one a name means.
//! `dispatch` performs the calls.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::inventory::{DescribedTool, Inventory};
use super::oversight::Oversight;
use super::remote::{Doubt, RemoteTools};
use super::{Identity, Reader, Rights, Tool, ToolOutput, loop_tools, tool_search};
use crate::config::{LoopTool, MCP_PREFIX};
use crate::conversation::{CallResult, ToolSpec};
use crate::process::OutputLimit;
use crate::text;

/// The usual size of a tool in a prompt.
const BYTES_PER_TOOL: usize = 1500;

pub(crate) struct Toolbox {
    /// What the model is offered. It stays the same for the whole run.
    specs: Vec<ToolSpec>,
    /// Whether that has the pair of `tool_search`.
    has_search: bool,
    local: Inventory,
    /// Those that are allowed.
    loop_tools: Vec<LoopTool>,
    remote: RemoteTools,
    limit: OutputLimit,
    turns: RwLock<()>,
    oversight: Option<Oversight>,
}

/// What a call comes to.
pub(super) enum Target {
    Call(Allowed),
    /// A refusal, or the result of a search for tools. Nothing is left to run.
    Answered(ToolOutput),
}

/// A call of a tool that the caller has.
pub(super) struct Allowed {
    pub(super) name: String,
    pub(super) arguments: Map<String, Value>,
    pub(super) performer: Performer,
}

pub(super) enum Performer {
    Tool { tool: Arc<dyn Tool>, read_only: bool },
    Loop(LoopTool),
}

impl Target {
    pub(super) fn may_write(&self) -> bool {
        matches!(
            self,
            Self::Call(Allowed { performer: Performer::Tool { read_only: false, .. }, .. })
        )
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
    /// `allows` chooses among the `local` tools. Past `max_remote` MCP tools, the model must search
    /// for them.
    pub(crate) fn new(
        local: Vec<DescribedTool>,
        allows: impl Fn(&str) -> bool,
        remote: RemoteTools,
        max_remote: usize,
        limit: OutputLimit,
    ) -> Self {
        let local = Inventory::new(local, allows);
        let mut specs: Vec<_> = local.specs().cloned().chain(remote.told()).collect();
        let listed = || specs.iter().filter(|spec| is_remote(spec));
        let size: usize = listed().map(ToolSpec::size).sum();
        let mut pair = Vec::new();
        if listed().count() > max_remote || size > max_remote.saturating_mul(BYTES_PER_TOOL) {
            pair = tool_search::in_place_of(listed());
            specs.retain(|spec| !is_remote(spec));
        } else if remote.may_grow() {
            pair = tool_search::for_later_tools();
        }
        let has_search = !pair.is_empty();
        specs.extend(pair.into_iter().filter(|spec| local.find(&spec.name).is_none()));
        let loop_tools = Vec::new();
        Self {
            specs,
            has_search,
            local,
            loop_tools,
            remote,
            limit,
            turns: RwLock::new(()),
            oversight: None,
        }
    }

    pub(crate) fn put_under(&mut self, oversight: Oversight) {
        self.oversight = Some(oversight);
    }

    pub(crate) fn oversight(&self) -> Option<&Oversight> {
        self.oversight.as_ref()
    }

    /// For reckon's own loop. A custom tool of the same name stays what it is.
    pub(crate) fn add_loop_tools(&mut self, allows: impl Fn(&str) -> bool) {
        for tool in LoopTool::ALL {
            if !allows(tool.name()) {
                self.local.withhold(tool.name());
            } else if self.local.find(tool.name()).is_none() {
                self.loop_tools.push(tool);
            }
        }
        let after_local = self.specs().take_while(|it| self.local.find(&it.name).is_some()).count();
        self.specs.splice(after_local..after_local, self.loop_specs(&Rights::default()));
    }

    pub(crate) fn has(&self, tool: LoopTool) -> bool {
        self.loop_tools.contains(&tool)
    }

    pub(crate) fn offers(&self, tool: LoopTool, rights: &Rights) -> bool {
        self.has(tool) && rights.objection_to(tool).is_none()
    }

    fn loop_tool(&self, name: &str) -> Option<LoopTool> {
        LoopTool::named(name).filter(|tool| self.has(*tool))
    }

    fn loop_specs(&self, rights: &Rights) -> Vec<ToolSpec> {
        let mut tools = self.loop_tools.clone();
        tools.retain(|tool| rights.objection_to(*tool).is_none());
        let has_agent = tools.contains(&LoopTool::Agent);
        tools.into_iter().map(|tool| loop_tools::spec(tool, has_agent, self.has_search)).collect()
    }

    /// The tools that a model with these rights is offered.
    pub(crate) fn specs_for(&self, rights: &Rights) -> Vec<ToolSpec> {
        if rights.are_whole() {
            return self.specs.clone();
        }
        let is_covered = |spec: &&ToolSpec| {
            let is_gate =
                self.has_search && [tool_search::SEARCH, tool_search::CALL].contains(&&*spec.name);
            self.loop_tool(&spec.name).is_none()
                && (is_gate || rights.objection_to_spec(spec).is_none())
        };
        self.specs().filter(is_covered).cloned().chain(self.loop_specs(rights)).collect()
    }

    /// All that can be called now with these rights, whether or not a model is told of it.
    pub(crate) fn callable_with(&self, rights: &Rights) -> Vec<ToolSpec> {
        let mut specs = self.specs_for(rights);
        specs.retain(|spec| self.local.find(&spec.name).is_some() || !is_remote(spec));
        let remote = self.remote.current();
        specs.extend(
            remote.specs().filter(|spec| rights.objection_to_spec(spec).is_none()).cloned(),
        );
        specs
    }

    /// The model is not told of this tool, though a call to it works.
    pub(crate) fn unlist(&mut self, name: &str) {
        self.specs.retain(|spec| spec.name != name);
    }

    /// The tools that the model is offered.
    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.specs.iter()
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.specs().map(|spec| spec.name.as_str()).collect()
    }

    /// Holds a call to the allowlist, and to its caller's rights.
    pub(super) async fn look_up(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        identity: &Identity,
    ) -> Target {
        let rights = &identity.rights;
        let is_script = identity.reader == Reader::Script;
        if !(self.has_search || is_script) || self.local.find(name).is_some() {
            return self.look_up_directly(name, arguments, rights).await;
        }
        match name {
            tool_search::SEARCH => {
                self.remote.refresh(Doubt::All).await;
                let remote = self.remote.current();
                let specs = self.local.specs().chain(remote.specs());
                let specs =
                    specs.filter(|it| is_remote(it) && rights.objection_to_spec(it).is_none());
                Target::Answered(tool_search::search(&arguments, specs, identity.reader))
            }
            tool_search::CALL => match tool_search::unwrap_call(arguments) {
                Ok((name, arguments)) => self.look_up_directly(&name, arguments, rights).await,
                Err(why) => Target::Answered(ToolOutput::error(why)),
            },
            _ => self.look_up_directly(name, arguments, rights).await,
        }
    }

    async fn look_up_directly(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        rights: &Rights,
    ) -> Target {
        let refused =
            |why| Target::Answered(ToolOutput::error(format!("`{name}` is not allowed: {why}")));
        let allowed = |arguments, performer| {
            Target::Call(Allowed { name: name.to_owned(), arguments, performer })
        };
        if let Some(tool) = self.loop_tool(name) {
            if let Some(why) = rights.objection_to(tool) {
                return refused(why);
            }
            return allowed(arguments, Performer::Loop(tool));
        }
        let mut remote = self.remote.current();
        if name.starts_with(MCP_PREFIX) {
            let is_known = remote.find(name).is_some() || remote.withholds(name);
            self.remote.refresh(if is_known { Doubt::None } else { Doubt::Missing(name) }).await;
            remote = self.remote.current();
        }
        if let Some(DescribedTool { spec, tool }) = self.local.find(name).or(remote.find(name)) {
            if let Some(why) = rights.objection_to_spec(spec) {
                return refused(why);
            }
            return allowed(
                arguments,
                Performer::Tool { tool: Arc::clone(tool), read_only: spec.read_only },
            );
        }
        let is_withheld = self.local.withholds(name) || remote.withholds(name);
        let mut output = ToolOutput::error(self.refusal(name, is_withheld, &remote, rights));
        output.result.unanswered = !is_withheld;
        Target::Answered(output)
    }

    fn refusal(
        &self,
        name: &str,
        is_withheld: bool,
        remote: &Inventory,
        rights: &Rights,
    ) -> String {
        let all = || self.local.specs().chain(remote.specs()).map(|spec| spec.name.as_str());
        let specs = self.specs_for(rights);
        let mut offered: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
        offered.retain(|offered| *offered != name);
        if offered.is_empty() {
            return format!("`{name}` is not allowed: this run has no tools.");
        }
        if is_withheld {
            let offered = offered.join(", ");
            return format!(
                "`{name}` is not allowed in this run. The allowed tools are: {offered}"
            );
        }
        if let Some(full) = all().find(|full| full.ends_with(&format!("__{name}"))) {
            return format!("unknown tool `{name}`; did you mean `{full}`?");
        }
        let near = text::near(name, all());
        let candidates = if near.is_empty() { &offered } else { &near };
        let mut refusal = format!("unknown tool `{name}`; {}", text::suggest(name, candidates));
        if self.remote.may_have_had(name) {
            refusal += "\nIf its server had it earlier, it has withdrawn it, or lost it in a restart. \
                        What made it appear may do so again.";
        }
        refusal
    }

    /// Adds to a result for the model how the MCP tools have changed, if they have.
    pub(super) async fn add_news(&self, result: &mut CallResult) {
        self.remote.refresh(Doubt::None).await;
        if let Some(news) = self.remote.take_news(self.has_search) {
            result.add_note(&self.limit.secrets.mask(&news));
        }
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

    pub(super) fn mask(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.limit.secrets.mask(text) {
            *text = masked;
        }
    }
}
