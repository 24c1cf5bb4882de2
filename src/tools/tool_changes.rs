//! Tells the model how the tools of its MCP servers have changed.

use std::collections::BTreeMap;

use super::tool_search::{CALL, SEARCH, in_full};
use crate::conversation::ToolSpec;

/// Past this, a tool is only named.
const MAX_BYTES_IN_FULL: usize = 8000;
const MAX_NAMED: usize = 50;

/// `None` if nothing has changed. With `has_search`, the model has the pair of `tool_search`.
pub(super) fn describe(
    before: &[ToolSpec],
    after: &[ToolSpec],
    has_search: bool,
) -> Option<String> {
    let mut gone: BTreeMap<_, _> = before.iter().map(|spec| (spec.name.as_str(), spec)).collect();
    let mut described = String::new();
    let mut named = Vec::new();
    for spec in after {
        if gone.remove(spec.name.as_str()) == Some(spec) {
            continue;
        }
        if described.len() + spec.size() <= MAX_BYTES_IN_FULL {
            described += &in_full(spec);
        } else {
            named.push(spec.name.as_str());
        }
    }
    let has_new = !described.is_empty() || !named.is_empty();
    if !has_new && gone.is_empty() {
        return None;
    }

    let mut news = "[The MCP tools have changed.]\n".to_owned();
    if !gone.is_empty() {
        news += &format!("No longer offered: {}\n", names(&Vec::from_iter(gone.into_keys())));
    }
    if has_new {
        let how = if has_search {
            format!("through {CALL}")
        } else {
            "by name, as if it were in your list".to_owned()
        };
        news += &format!("These are new or changed. Call each {how}.\n\n{described}");
    }
    if !named.is_empty() {
        let help =
            if has_search { format!(" ({SEARCH} gives their parameters)") } else { String::new() };
        news += &format!("By name only{help}: {}", names(&named));
    }
    Some(news.trim_end().to_owned())
}

fn names(names: &[&str]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tool(name: &str, description: &str) -> ToolSpec {
        ToolSpec::new(name, description, json!({}))
    }

    #[test]
    fn only_what_differs_is_told() {
        let before = [tool("same", "S."), tool("gone", "G."), tool("changed", "Old.")];
        let after = [tool("changed", "New."), tool("same", "S.")];
        assert_eq!(describe(&before, &before, true), None);
        assert_eq!(
            describe(&before, &after, true).unwrap(),
            "[The MCP tools have changed.]\nNo longer offered: gone\n\
             These are new or changed. Call each through CallTool.\n\nchanged\nNew.\nParameters: {}"
        );
    }

    #[test]
    fn many_tools_make_a_bounded_note() {
        let many: Vec<_> = (0..1000).map(|n| tool(&format!("t{n}"), &"x".repeat(900))).collect();
        let news = describe(&[], &many, true).unwrap();
        assert!(news.len() < 9000 && news.ends_with("t57 and 942 more"), "{news}");
    }
}
