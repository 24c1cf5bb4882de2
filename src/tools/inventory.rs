//! Tools, parted by an allowlist.

use std::sync::Arc;

use super::Tool;
use crate::conversation::ToolSpec;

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

#[derive(Default)]
pub(super) struct Inventory {
    allowed: Vec<DescribedTool>,
    /// The names of the tools that exist and are not allowed.
    withheld: Vec<String>,
}

impl Inventory {
    pub(super) fn new(tools: Vec<DescribedTool>, allows: impl Fn(&str) -> bool) -> Self {
        let (allowed, withheld): (Vec<_>, Vec<_>) =
            tools.into_iter().partition(|tool| allows(&tool.spec.name));
        Self { allowed, withheld: withheld.into_iter().map(|tool| tool.spec.name).collect() }
    }

    /// Of the allowed tools.
    pub(super) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.allowed.iter().map(|tool| &tool.spec)
    }

    pub(super) fn find(&self, name: &str) -> Option<&DescribedTool> {
        self.allowed.iter().find(|tool| tool.spec.name == name)
    }

    pub(super) fn withhold(&mut self, name: &str) {
        self.withheld.push(name.to_owned());
    }

    pub(super) fn withholds(&self, name: &str) -> bool {
        self.withheld.iter().any(|withheld| withheld == name)
    }
}
