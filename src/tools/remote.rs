//! The tools of a run's MCP servers, which may change while it goes, and what the model knows of
//! them. Knows nothing of the protocol.
//!
//! The list of tools in a request never follows such a change, since that would lose the provider's
//! cache of the whole conversation. The model is told beside a call's result.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::inventory::{DescribedTool, Inventory};
use super::{tool_changes, tool_search};
use crate::config::{Allowlist, mcp_prefix};
use crate::conversation::ToolSpec;

/// A reason to ask for a server's tools though it has announced no change. Its word may be on its
/// way still, or may have no way to come.
#[derive(Clone, Copy)]
pub(crate) enum Doubt<'a> {
    None,
    /// A call names this tool, which is not known.
    Missing(&'a str),
    /// The model searches among all tools.
    All,
}

#[async_trait]
pub(crate) trait ToolSource: Send + Sync {
    /// The tools of all servers, if there was cause to ask any of them.
    async fn list_again(&self, doubt: Doubt<'_>) -> Option<Vec<DescribedTool>>;
}

#[derive(Default)]
pub(crate) struct RemoteTools {
    /// Absent if the servers were not started. Locked until its answer is in `current`.
    source: Option<tokio::sync::Mutex<Source>>,
    /// The prefix of each server which says that its tools may change.
    changing: Vec<String>,
    /// One of those may come to have an allowed tool that the model was not offered.
    may_grow: bool,
    current: Mutex<Arc<Inventory>>,
    /// The tools as the model has been told of them.
    told: Mutex<Told>,
}

struct Source {
    servers: Box<dyn ToolSource>,
    allowlist: Allowlist,
}

#[derive(Default)]
struct Told {
    specs: Vec<ToolSpec>,
    /// They may differ from the current ones.
    is_behind: bool,
}

impl RemoteTools {
    /// `changing` names the servers which say that their tools may change.
    pub(crate) fn new(
        tools: Vec<DescribedTool>,
        changing: &[String],
        servers: impl ToolSource + 'static,
        allowlist: &Allowlist,
    ) -> Self {
        let names: Vec<_> = tools.iter().map(|tool| tool.spec.name.as_str()).collect();
        let may_grow = changing.iter().any(|server| allowlist.may_allow_more_of(server, &names));
        let current = Inventory::new(tools, |name| allowlist.allows(name));
        let source = Source { servers: Box::new(servers), allowlist: allowlist.clone() };
        Self {
            source: Some(source.into()),
            changing: changing.iter().map(|server| mcp_prefix(server)).collect(),
            may_grow,
            told: Mutex::new(Told { specs: current.specs().cloned().collect(), is_behind: false }),
            current: Mutex::new(Arc::new(current)),
        }
    }

    /// For a resume: goes back to the tools that were `offered` when the run began, so that its
    /// requests stay the same. What a server has changed since then is told like any change.
    pub(crate) fn start_from(&mut self, offered: &[ToolSpec]) {
        let Some(source) = &mut self.source else { return };
        if offered.iter().all(|spec| spec.name != tool_search::CALL) {
            return;
        }
        let allowlist = &source.get_mut().allowlist;
        let told = self.told.get_mut();
        for prefix in &self.changing {
            let is_its = |spec: &ToolSpec| spec.name.starts_with(prefix);
            let earlier =
                offered.iter().filter(|spec| is_its(spec) && allowlist.allows(&spec.name));
            let earlier: Vec<_> = earlier.cloned().collect();
            // With too many tools to list, none was offered.
            if earlier.is_empty() {
                continue;
            }
            told.specs.retain(|spec| !is_its(spec));
            told.specs.extend(earlier);
            told.is_behind = true;
        }
        if told.is_behind {
            self.may_grow = true;
            told.specs
                .sort_by_cached_key(|spec| offered.iter().position(|it| it.name == spec.name));
        }
    }

    pub(super) fn told(&self) -> Vec<ToolSpec> {
        self.told.lock().specs.clone()
    }

    pub(super) fn may_grow(&self) -> bool {
        self.may_grow
    }

    /// Whether a tool of this name could come and go.
    pub(super) fn may_have_had(&self, name: &str) -> bool {
        self.changing.iter().any(|prefix| name.starts_with(prefix))
    }

    pub(super) fn current(&self) -> Arc<Inventory> {
        Arc::clone(&self.current.lock())
    }

    pub(super) async fn refresh(&self, doubt: Doubt<'_>) {
        let Some(source) = &self.source else { return };
        let source = source.lock().await;
        if let Some(tools) = source.servers.list_again(doubt).await {
            *self.current.lock() =
                Arc::new(Inventory::new(tools, |name| source.allowlist.allows(name)));
            self.told.lock().is_behind = true;
        }
    }

    /// What has changed since the model was last told. It is now taken to know.
    pub(super) fn take_news(&self, has_search: bool) -> Option<String> {
        let mut told = self.told.lock();
        if !std::mem::take(&mut told.is_behind) {
            return None;
        }
        let earlier = std::mem::replace(&mut told.specs, self.current().specs().cloned().collect());
        tool_changes::describe(&earlier, &told.specs, has_search)
    }
}
