//! The types of sub-agents that a run has, and the rights of each.

use std::sync::Arc;

use itertools::Itertools;

use super::team::Member;
use crate::config::Allowlist;
use crate::extensions::AgentType;
use crate::permissions::{Denial, Permissions};
use crate::text;
use crate::tools::Rights;

/// The main agent's sub-agents may have their own, and those may not.
const MAX_DEPTH: usize = 2;
const GENERAL: &str = "general";
/// What models have learned to call it elsewhere.
const GENERAL_ALIAS: &str = "general-purpose";
const TYPES_SUGGESTED: usize = 30;

/// The team's own come first, and so may take the name of one that is built in.
pub(super) fn all(defined: &[AgentType]) -> Vec<AgentType> {
    let built_in = [(GENERAL, false), ("explore", true)];
    let built_in = built_in.map(|(name, only_reads)| AgentType {
        name: name.to_owned(),
        only_reads,
        ..AgentType::default()
    });
    defined.iter().cloned().chain(built_in).unique_by(|kind| kind.name.to_lowercase()).collect()
}

pub(super) fn names_of(kind: &AgentType) -> Vec<&str> {
    [kind.name.as_str()]
        .into_iter()
        .chain((kind.name == GENERAL).then_some(GENERAL_ALIAS))
        .collect()
}

/// The error is for the model.
pub(super) fn find<'a>(all: &'a [AgentType], name: Option<&str>) -> Result<&'a AgentType, String> {
    let name = name.map(str::trim).filter(|name| !name.is_empty()).unwrap_or(GENERAL);
    let has_name =
        |kind: &&AgentType| names_of(kind).iter().any(|it| it.eq_ignore_ascii_case(name));
    all.iter().find(has_name).ok_or_else(|| {
        let names = all.iter().map(|kind| kind.name.as_str());
        let near = text::near(name, names.clone()).into_iter();
        let names = near.chain(names).unique().take(TYPES_SUGGESTED).join(", ");
        format!("unknown subagent_type `{name}`; the types are {names}")
    })
}

/// They are never more than those of the `parent`.
pub(super) fn rights_of(kind: &AgentType, parent: &Member) -> Rights {
    let inherited = &parent.identity.rights;
    let mut rules = inherited.rules.clone();
    if kind.tools.is_some() || !kind.disallowed_tools.is_empty() {
        let allowlist = kind.tools.clone().map_or_else(Allowlist::everything, Allowlist::of_rules);
        let denial = |rule| Denial::of(rule, kind.file.display().to_string());
        let denials = kind.disallowed_tools.iter().cloned().map(denial).collect();
        let places = parent.team.permissions.places().clone();
        rules.push(Arc::new(Permissions::new(allowlist, denials, places)));
    }
    Rights {
        may_write: inherited.may_write && !kind.only_reads,
        may_start_agents: !kind.only_reads && parent.depth + 1 < MAX_DEPTH,
        may_run_scripts: true,
        rules,
    }
}
