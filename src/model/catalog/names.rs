//! The names under which gateways, clouds and users know a model.

use std::sync::LazyLock;

use regex::Regex;

use super::ids_after;
use crate::config::{CLAUDE_ALIASES, Endpoint, Provider};

/// What else `model` may be called in the catalog, the most exact first.
pub(super) fn spellings(model: &str) -> Vec<String> {
    static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
        // Bedrock's region, maker and version, OpenRouter's variant, and Vertex's version.
        Regex::new(r"^.*(anthropic|openai)\.|-v[0-9]+:[0-9]+$|:[a-z]+$|@.*")
            .expect("the pattern is valid")
    });
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"-20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$").expect("the pattern is valid")
    });
    let whole = model.to_lowercase();
    let last = whole.rsplit('/').next().unwrap_or_default();
    let mut bare = DECORATION.replace_all(last, "").into_owned();
    if let Some(rest) = bare.strip_prefix("claude-") {
        let newest = rest.strip_suffix("-latest").and_then(newest_of);
        bare = newest.unwrap_or(bare.replace('.', "-").trim_end_matches("-v1").to_owned());
    }
    let undated = DATE.replace(&bare, "").into_owned();
    vec![bare, undated]
}

/// The newest Claude of a family such as `sonnet`.
fn newest_of(family: &str) -> Option<String> {
    let version = |text: &&str| {
        // A date is too large.
        text.split('-').map(|number| number.parse::<u8>().ok()).collect::<Option<Vec<_>>>()
    };
    let prefix = format!("anthropic/claude-{family}-");
    let newest = ids_after(&prefix).max_by_key(version)?;
    Some(format!("claude-{family}-{newest}"))
}

/// What the endpoint's provider calls the model, if that is `sonnet`, `opus` or `haiku`.
pub(in crate::model) fn resolve_alias(endpoint: &Endpoint) -> Option<String> {
    let family = CLAUDE_ALIASES.into_iter().find(|it| endpoint.model.eq_ignore_ascii_case(it))?;
    let model = newest_of(family)?;
    match endpoint.provider {
        Provider::Anthropic | Provider::Vertex | Provider::Azure => Some(model),
        Provider::Bedrock => Some(format!("global.anthropic.{model}")),
        Provider::OpenRouter => {
            let version = model.rsplit(family).next()?.trim_start_matches('-').replace('-', ".");
            Some(format!("anthropic/claude-{family}-{version}"))
        }
        // There, the name is the server's own.
        _ => None,
    }
}
