//! The one door for tool calls: the allowlist on the way in, masking and the cap on the way out.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Map, Value};

use super::{Tool, ToolOutput};
use crate::conversation::ToolSpec;
use crate::process::OutputLimit;
use crate::text;

pub(crate) struct Toolbox {
    offered: Vec<(ToolSpec, Arc<dyn Tool>)>,
    withheld: Vec<String>,
    limit: OutputLimit,
}

impl Toolbox {
    pub(crate) fn new(
        tools: Vec<Arc<dyn Tool>>,
        allows: impl Fn(&str) -> bool,
        limit: OutputLimit,
    ) -> Self {
        let described = tools.into_iter().map(|tool| (tool.spec(), tool));
        let (offered, withheld): (Vec<_>, Vec<_>) =
            described.partition(|(spec, _)| allows(&spec.name));
        Self { offered, withheld: withheld.into_iter().map(|(spec, _)| spec.name).collect(), limit }
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.offered.iter().map(|(spec, _)| spec)
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.specs().map(|spec| spec.name.as_str()).collect()
    }

    /// A call that is refused changes nothing either.
    pub(crate) fn may_write(&self, name: &str) -> bool {
        self.specs().any(|spec| spec.name == name && !spec.read_only)
    }

    pub(crate) async fn call(&self, name: &str, arguments: Map<String, Value>) -> ToolOutput {
        let mut output = match self.offered.iter().find(|(spec, _)| spec.name == name) {
            Some((_, tool)) => AssertUnwindSafe(tool.call(Value::Object(arguments)))
                .catch_unwind()
                .await
                .unwrap_or_else(|_| ToolOutput::error("the tool crashed")),
            None => ToolOutput::error(self.refusal(name)),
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
            format!("unknown tool `{name}`; {}", text::suggest(name, &names))
        }
    }
}
