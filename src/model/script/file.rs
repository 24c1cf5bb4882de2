//! A script, as people and `runs export` write it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScriptFile {
    /// The task of a replay, unless the command line gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    /// The phase of a replay, unless the command line gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) phase: Option<String>,
    /// The allowlist of a replay, unless the command line gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) allowed_tools: Option<Vec<String>>,
    pub(crate) steps: Vec<ScriptedStep>,
    /// The replies for sub-agents, and for `llm` in scripts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) delegated: Vec<DelegatedSteps>,
}

/// The steps of one sub-agent, or the reply to one `llm` call.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DelegatedSteps {
    /// Text that the prompt holds. With neither this nor a digest, any prompt fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    /// The SHA-256 of the whole prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt_sha256: Option<String>,
    pub(crate) steps: Vec<ScriptedStep>,
}

impl ScriptFile {
    /// In arguments and expectations, the workspace's path.
    pub(crate) const WORKSPACE: &str = "{{workspace}}";
    /// In an expectation, any text.
    pub(crate) const ANYTHING: &str = "{{*}}";
    /// In an expectation, the result's two ends.
    pub(crate) const START: &str = "{{start}}";
    pub(crate) const END: &str = "{{end}}";

    /// What stands for the value that was captured as `name`.
    pub(crate) fn placeholder(name: &str) -> String {
        ["{{", name, "}}"].concat()
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ScriptedStep {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<ScriptedCall>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScriptedCall {
    pub(crate) tool: String,
    #[serde(default)]
    pub(crate) arguments: Map<String, Value>,
    /// Text that the result holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expect: Option<String>,
    /// The result's whole text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expect_exact: Option<String>,
    /// The result as JSON, whose objects may have more fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expect_json: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expect_error: Option<bool>,
    /// For each name, a JSON Pointer or a regular expression that finds its value in the result.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) capture: BTreeMap<String, String>,
}
