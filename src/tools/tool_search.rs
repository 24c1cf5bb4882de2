//! A fixed pair of tools: one to find MCP tools, and one to call them. The model gets it if they
//! are too many for the prompt, or if a server may add more. The `Toolbox` performs both, so its
//! allowlist holds.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::coerce::coerce;
use super::{Reader, ToolOutput};
use crate::conversation::ToolSpec;

pub(super) const SEARCH: &str = "SearchTools";
pub(crate) const CALL: &str = "CallTool";
const MATCHES_IN_FULL: usize = 5;
const MATCHES_BY_NAME: usize = 100;
const SERVERS_NAMED: usize = 50;

/// The pair, in place of the `hidden` tools.
pub(super) fn in_place_of<'a>(hidden: impl Iterator<Item = &'a ToolSpec>) -> Vec<ToolSpec> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    hidden.for_each(|spec| {
        *counts.entry(spec.name.split("__").nth(1).unwrap_or_default()).or_default() += 1
    });
    let servers: Vec<_> = counts
        .iter()
        .take(SERVERS_NAMED)
        .map(|(server, count)| format!("{server} ({count})"))
        .collect();
    pair(format!(
        "Find further tools by keywords or by name, and get their parameters. Then use {CALL}. \
         These MCP servers have tools: {}.",
        servers.join(", ")
    ))
}

/// The pair, beside a full list of the tools that there are so far.
pub(super) fn for_later_tools() -> Vec<ToolSpec> {
    pair("Find tools that MCP servers have added since your list was made.".to_owned())
}

fn pair(description: String) -> Vec<ToolSpec> {
    let query = json!({ "query": { "type": "string", "description": "Words for what the tool should do" } });
    vec![
        ToolSpec::new(
            SEARCH,
            description,
            json!({ "type": "object", "properties": query, "required": ["query"] }),
        )
        .read_only(),
        ToolSpec::new(
            CALL,
            format!("Call a tool that is not in your list, such as {SEARCH} finds."),
            call_parameters(),
        ),
    ]
}

fn call_parameters() -> Value {
    json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "description": "The tool's full name" },
            "arguments": { "type": "object", "description": "Its arguments", "additionalProperties": true },
        },
        "required": ["name"],
    })
}

/// The call that a call of [`CALL`] stands for.
pub(super) fn unwrap_call(
    arguments: Map<String, Value>,
) -> Result<(String, Map<String, Value>), &'static str> {
    let has_others = arguments.keys().any(|key| key != "name" && key != "arguments");
    let mut arguments = Value::Object(arguments);
    coerce(&mut arguments, &call_parameters());
    match (arguments["name"].take(), arguments["arguments"].take()) {
        (Value::String(name), Value::Object(inner)) => Ok((name, inner)),
        (Value::String(name), Value::Null) if !has_others => Ok((name, Map::new())),
        _ => Err("give the tool's `name`, and its parameters as an object under `arguments`"),
    }
}

/// All that the model needs to call a tool.
pub(super) fn in_full(spec: &ToolSpec) -> String {
    format!("{}\n{}\nParameters: {}\n\n", spec.name, spec.description, spec.parameters)
}

pub(super) fn search<'a>(
    arguments: &Map<String, Value>,
    hidden: impl Iterator<Item = &'a ToolSpec>,
    reader: Reader,
) -> ToolOutput {
    let Some(query) = arguments.get("query").and_then(Value::as_str) else {
        return ToolOutput::error("give a `query`");
    };
    let query = query.trim().to_lowercase();
    let words: Vec<_> = query
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(32)
        .collect();
    let tools: Vec<_> = hidden
        .map(|spec| (spec, spec.name.to_lowercase(), spec.description.to_lowercase()))
        .collect();
    let mut scores: Vec<_> = tools
        .iter()
        .map(
            |(_, name, _)| {
                if *name == query || name.ends_with(&format!("__{query}")) { 1e6 } else { 0.0 }
            },
        )
        .collect();
    for word in &words {
        // Without its plural, and worth more the fewer tools have it.
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weights: Vec<_> = tools
            .iter()
            .map(|(_, name, about)| {
                2 * u8::from(name.contains(stem)) + u8::from(about.contains(stem))
            })
            .collect();
        let rarity = (1.0
            + tools.len() as f64
                / weights.iter().filter(|weight| **weight > 0).count().max(1) as f64)
            .ln();
        scores
            .iter_mut()
            .zip(weights)
            .for_each(|(score, weight)| *score += f64::from(weight) * rarity);
    }
    let mut found: Vec<_> = scores
        .into_iter()
        .zip(&tools)
        .filter(|(score, _)| *score > 0.0 || words.is_empty())
        .collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    if reader == Reader::Script {
        let specs: Vec<_> = found.iter().map(|(_, (spec, ..))| spec).collect();
        return ToolOutput::text(json!(specs).to_string());
    }
    if found.is_empty() {
        return ToolOutput::text("No tool matches. Try other words, or a server's name.");
    }
    let (best, rest) = found.split_at(found.len().min(MATCHES_IN_FULL));
    let mut text: String = best.iter().map(|(_, (spec, ..))| in_full(spec)).collect();
    if !rest.is_empty() {
        let names: Vec<_> =
            rest.iter().take(MATCHES_BY_NAME).map(|(_, (spec, ..))| spec.name.as_str()).collect();
        text += &format!(
            "{} more match; search for a name to see its parameters. The next are: {}",
            rest.len(),
            names.join(", ")
        );
    }
    ToolOutput::text(text)
}
