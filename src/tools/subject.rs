//! What a call is about, for whoever watches. Pure.

use serde_json::Value;

use super::fs::patch::paths_in_patch;
use crate::config::{LLM_CALL, LoopTool};

pub(crate) fn subject_of_call(tool: &str, input: &Value) -> String {
    let keys: &[_] = match LoopTool::named(tool) {
        Some(LoopTool::Agent) => &["description", "prompt"],
        Some(LoopTool::Code) => &["code"],
        Some(LoopTool::Skill) => &["skill"],
        None if tool == LLM_CALL => &["prompt"],
        None => &["command", "file_path", "pattern"],
    };
    let main = keys.iter().find_map(|key| input[key].as_str());
    match (main, input["path"].as_str()) {
        (Some(main), Some(path)) => format!("{main} in {path}"),
        (Some(main), None) => main.to_owned(),
        (None, _) => patched_files(input).unwrap_or_else(|| input.to_string()),
    }
}

fn patched_files(input: &Value) -> Option<String> {
    let files: Vec<_> = paths_in_patch(input["input"].as_str()?).collect();
    (!files.is_empty()).then(|| files.join(", "))
}
