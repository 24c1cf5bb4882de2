//! Gives each MCP tool a name that every provider takes, that is unique, and that stays the same.

use std::collections::HashMap;

use crate::config::{legal_name, mcp_prefix};
use crate::text;

const MAX_NAME: usize = 64;
const HASH: usize = 8;

/// A name for each pair of server and tool, in the same order.
pub(super) fn assign(tools: &[(&str, &str)]) -> Vec<String> {
    let plain: Vec<_> =
        tools.iter().map(|(server, tool)| mcp_prefix(server) + &legal_name(tool)).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for name in &plain {
        *uses.entry(name).or_default() += 1;
    }
    // Of two that collide, one whose name needed no change keeps it.
    let mut kept = Vec::new();
    let names = plain.iter().zip(tools).map(|(name, (server, tool))| {
        let unchanged = *name == format!("mcp__{server}__{tool}");
        if name.len() <= MAX_NAME
            && (uses[name.as_str()] == 1 || (unchanged && !kept.contains(&name)))
        {
            kept.push(name);
            return name.clone();
        }
        let hash = text::digest(format!("{server}\0{tool}"));
        format!("{}_{}", text::head(name, MAX_NAME - HASH - 1), &hash[..HASH])
    });
    names.collect()
}
