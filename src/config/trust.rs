//! Trust: which of a project's settings need the user's consent, and the record of that consent.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ConfigError;
use super::allowlist::Allowlist;
use super::endpoint::provider_named_by;
use super::layers::{at, leaves, overlay};
use super::schema::agent::Kind;
use super::schema::sections::SandboxMode;
use super::schema::settings::Settings;
use crate::environment::Environment;
use crate::{files, text};

const RECORD_VERSION: u32 = 1;

/// What one of a project's files asks for, beyond what any cloned repository may.
#[derive(Clone, Debug)]
pub(crate) struct TrustRequest {
    pub(crate) file: PathBuf,
    /// Dotted keys, with their unexpanded values.
    pub(crate) keys: BTreeMap<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    file: String,
    /// The SHA-256 of each trusted key's value.
    keys: BTreeMap<String, String>,
}

impl TrustRequest {
    fn record_path(&self, home: &Path) -> PathBuf {
        let name = text::digest(self.file.as_os_str().as_encoded_bytes());
        home.join("trust").join(name + ".json")
    }

    /// The keys that have no record, or that changed since it was made.
    pub(crate) fn untrusted_keys(&self, env: &Environment) -> Vec<&str> {
        let bytes =
            env.reckon_home().ok().and_then(|home| std::fs::read(self.record_path(&home)).ok());
        let record = bytes.and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok());
        let trusted = record.filter(|record| record.version == RECORD_VERSION).map(|r| r.keys);
        let trusted = trusted.unwrap_or_default();
        let changed =
            self.keys.iter().filter(|(key, value)| trusted.get(*key) != Some(&hash(value)));
        changed.map(|(key, _)| key.as_str()).collect()
    }

    pub(crate) fn grant(&self, env: &Environment) -> io::Result<()> {
        let record = Record {
            version: RECORD_VERSION,
            file: self.file.to_string_lossy().into_owned(),
            keys: self.keys.iter().map(|(key, value)| (key.clone(), hash(value))).collect(),
        };
        let home = env.reckon_home().map_err(io::Error::other)?;
        files::write_private(&self.record_path(&home), &serde_json::to_vec(&record)?)
    }
}

fn hash(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    text::digest(value.to_string())
}

/// A project's settings, sorted by how much they must be trusted.
pub(super) struct Scrutiny {
    /// May not be used at all without trust.
    pub(super) restricted: BTreeMap<String, Value>,
    /// Choose commands to run, so without trust they need an enforced sandbox.
    pub(super) confined: BTreeMap<String, Value>,
}

/// `settings` without these dotted keys.
pub(super) fn without(settings: &Settings, keys: &[&str]) -> Result<Settings, ConfigError> {
    fn prune(tree: &mut Value, prefix: &str, keys: &[&str]) {
        if let Value::Object(fields) = tree {
            fields.retain(|key, _| !keys.contains(&format!("{prefix}{key}").as_str()));
            for (key, field) in fields {
                prune(field, &format!("{prefix}{key}."), keys);
            }
        }
    }
    let mut tree = settings.to_tree();
    prune(&mut tree, "", keys);
    overlay(&Settings::default(), &tree)
}

/// Judges `project` against the `user`'s own settings. A key that is not named here needs trust.
pub(super) fn scrutinise(project: &Value, user: &Settings) -> Result<Scrutiny, ConfigError> {
    let merged = overlay(user, project)?;
    let own = user.to_tree();
    let within = |value: &Value, limit: Option<f64>| {
        limit.is_none_or(|limit| value.as_f64().is_some_and(|value| value <= limit))
    };
    // The user's key, headers and base URL were meant for one provider.
    let provider = |settings: &Settings| {
        let rlm = &settings.agent.rlm;
        rlm.ai_provider.or_else(|| provider_named_by(rlm.model.as_deref()?))
    };
    let has_endpoint = user.agent.rlm.has_endpoint();
    let iterations = user.iteration_limit().map(|limit| limit as f64);
    let agent_is_free = |key: &str, value: &Value, merged: &Settings| match key {
        "kind" => value != Kind::Process.as_str(),
        "aiProvider" | "model" => !has_endpoint || provider(merged) == provider(user),
        "effort" => true,
        "maxIterations" => within(value, iterations),
        "maxTokens" | "contextWindow" => within(value, own["agent"][key].as_f64()),
        _ => false,
    };

    let mut scrutiny = Scrutiny { restricted: BTreeMap::new(), confined: BTreeMap::new() };
    for (path, value) in leaves(project) {
        if path == ["tries"] {
            scrutinise_tries(value, &merged, user, &mut scrutiny)?;
            continue;
        }
        let is_free = match path[..] {
            ["schemaVersion" | "baseBranch" | "maxMcpTools" | "commandTimeoutSeconds"] => true,
            // These decide only the verdict, which a project's checks do anyway.
            ["verify", "checks" | "maxRepairs" | "protect" | "require" | "evidence"]
            | ["verify", "allowTestChanges" | "allowKnownFailures"] => true,
            // These only narrow.
            ["permissions", _] => true,
            ["maxIterations"] => within(value, iterations),
            ["timeoutSeconds" | "toolResultBytes" | "maxReviews"] | ["budget" | "limits", _] => {
                within(value, at(&own, &path).as_f64())
            }
            ["agent", key] => agent_is_free(key, value, &merged),
            ["phases", name, "agent", key] => {
                let agent = serde_json::json!({ "agent": project["phases"][name]["agent"] });
                agent_is_free(key, value, &overlay(&merged, &agent)?)
            }
            ["phases", name, "tools"] => match Allowlist::of_phase(name, user) {
                Ok(otherwise) => otherwise.covers(&Allowlist::of_phase(name, &merged)?),
                Err(_) => true,
            },
            ["sandbox", "mode"] => {
                merged.sandbox.mode <= user.sandbox.mode.or(Some(SandboxMode::Workspace))
            }
            ["sandbox", "network"] => value == false || user.sandbox.network != Some(false),
            // What would widen the user's list has been taken out.
            ["sandbox", "allowedHosts"] => true,
            ["sandbox", "writable" | "readable" | "passEnv"] => {
                let granted = at(&own, &path).as_array();
                let mut asked = value.as_array().into_iter().flatten();
                asked.all(|item| granted.is_some_and(|granted| granted.contains(item)))
            }
            _ => false,
        };
        // A server is trusted whole, so that removing one of its keys counts as a change too.
        let path = if path[0] == "mcpServers" { &path[..2] } else { &path[..] };
        let runs_commands = (path == ["verify", "checks"] && !merged.checks().is_empty())
            || (path.ends_with(&["aiProvider"]) && value == "script");
        if !is_free {
            scrutiny.restricted.insert(path.join("."), at(project, path).clone());
        } else if runs_commands {
            scrutiny.confined.insert(path.join("."), value.clone());
        }
    }
    Ok(scrutiny)
}

/// The list is trusted whole, and needs what the most demanding of its tries would need as `agent`.
fn scrutinise_tries(
    list: &Value,
    merged: &Settings,
    user: &Settings,
    scrutiny: &mut Scrutiny,
) -> Result<(), ConfigError> {
    let mut is_confined = false;
    for one in merged.tries() {
        let agent = one.agent().map_err(ConfigError::invalid)?;
        let found = scrutinise(&Settings { agent, ..Settings::default() }.to_tree(), user)?;
        if !found.restricted.is_empty() {
            scrutiny.restricted.insert("tries".to_owned(), list.clone());
            return Ok(());
        }
        is_confined |= !found.confined.is_empty();
    }
    if is_confined {
        scrutiny.confined.insert("tries".to_owned(), list.clone());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::json;

    use super::*;
    use crate::config::layers::tests::file;

    /// `restricted` and `confined` are dotted keys, with spaces between them.
    #[track_caller]
    fn check(user: Value, project: Value, restricted: &str, confined: &str) {
        let scrutiny = scrutinise(&file(&project).to_tree(), &file(&user)).unwrap();
        assert_eq!(scrutiny.restricted.keys().join(" "), restricted, "{project}");
        assert_eq!(scrutiny.confined.keys().join(" "), confined, "{project}");
    }

    #[test]
    fn what_needs_trust_whatever_the_user_set() {
        for (project, restricted, confined) in [
            (json!({ "baseBranch": "dev", "agent": { "model": "m", "effort": "low" } }), "", ""),
            (json!({ "agent": { "kind": "codex" } }), "", ""),
            (
                json!({ "agent": { "kind": "process", "command": "c" } }),
                "agent.command agent.kind",
                "",
            ),
            (
                json!({ "agent": { "baseUrl": "u", "env": { "A": "1" } } }),
                "agent.baseUrl agent.env.A",
                "",
            ),
            (json!({ "agent": { "aiProvider": "script" } }), "", "agent.aiProvider"),
            (json!({ "tries": ["rlm:m", { "kind": "codex" }] }), "", ""),
            (json!({ "tries": ["codex", "process"] }), "tries", ""),
            (json!({ "tries": [{ "aiProvider": "script" }, { "baseUrl": "u" }] }), "tries", ""),
            (json!({ "tries": [{ "aiProvider": "script" }] }), "", "tries"),
            (json!({ "verify": { "checks": ["make"] } }), "", "verify.checks"),
            (json!({ "verify": { "checks": [] } }), "", ""),
            (
                json!({ "mcpServers": { "s": { "command": "c", "args": ["a"] } } }),
                "mcpServers.s",
                "",
            ),
            (json!({ "sandbox": { "mode": "read-only", "network": false } }), "", ""),
            (json!({ "sandbox": { "mode": "off" } }), "sandbox.mode", ""),
            (json!({ "phases": { "plan": { "tools": ["Read"] } } }), "", ""),
            (json!({ "phases": { "plan": { "tools": ["Bash"] } } }), "phases.plan.tools", ""),
            (
                json!({ "server": { "projects": { "a": { "repos": [] } } } }),
                "server.projects.a.repos",
                "",
            ),
            (json!({ "environments": { "e": { "setup": ["c"] } } }), "environments.e.setup", ""),
        ] {
            check(json!({}), project, restricted, confined);
        }
    }

    #[test]
    fn a_project_may_only_tighten_what_the_user_set() {
        let user = json!({
            "maxIterations": 10,
            "budget": { "usd": 2 },
            "agent": { "aiProvider": "openai", "apiKeyEnv": "KEY" },
            "sandbox": { "network": false, "writable": ["/a", "/b"] },
        });
        for (project, restricted) in [
            (json!({ "budget": { "usd": 2, "tokens": 9 }, "maxIterations": 10 }), ""),
            (json!({ "budget": { "usd": 3 } }), "budget.usd"),
            (json!({ "agent": { "maxIterations": 11 } }), "agent.maxIterations"),
            (json!({ "agent": { "aiProvider": "openai" } }), ""),
            (json!({ "agent": { "aiProvider": "google" } }), "agent.aiProvider"),
            (json!({ "tries": [{ "aiProvider": "google" }] }), "tries"),
            (json!({ "sandbox": { "network": true } }), "sandbox.network"),
            (json!({ "sandbox": { "writable": ["/a"] } }), ""),
            (json!({ "sandbox": { "writable": ["/a", "/c"] } }), "sandbox.writable"),
        ] {
            check(user.clone(), project, restricted, "");
        }
    }
}
