//! `config show` and `config schema`.

use std::collections::BTreeMap;

use clap::Subcommand;
use serde::Serialize;
use serde_json::{Value, json};

use crate::advice::Front;
use crate::cli::Ended;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::config;
use crate::config::Config;
use crate::config::redact::{MASK, masked_url, masked_value};
use crate::environment::Secrets;
use crate::run::RunSpec;

#[derive(Subcommand)]
pub(crate) enum ConfigCommand {
    /// Show each value with its source, secrets masked
    Show(Box<RunFlags>),
    /// Print the JSON Schema of a config file
    Schema,
}

pub(crate) fn run(invocation: &Invocation, command: &ConfigCommand) -> Ended {
    match command {
        ConfigCommand::Show(flags) => show(invocation, flags),
        ConfigCommand::Schema => {
            output::document(&config::editor_schema());
            Ok(0)
        }
    }
}

#[derive(Serialize)]
struct Shown {
    value: Value,
    source: String,
}

fn show(invocation: &Invocation, flags: &RunFlags) -> Ended {
    let config = invocation.config(flags)?;
    let mut values = configured(&config);
    let mut secrets = Secrets::new([], invocation.env.texts());
    // What is configured is worth showing even if no run can be made of it.
    let warnings = match invocation.spec(&invocation.request(flags)?) {
        Ok(spec) => {
            for (key, shown) in implied(&spec, &config.settings) {
                values.entry(key.to_owned()).or_insert(shown);
            }
            secrets = spec.secrets().clone();
            spec.warnings
        }
        Err(error) => {
            let mut warnings = config.warnings;
            warnings.push(format!("a run would not start: {}", error.worded(Front::Run)));
            warnings
        }
    };
    for warning in &warnings {
        output::warning(&secrets.mask(warning));
    }
    for shown in values.values_mut() {
        shown.value = secrets.mask_all(shown.value.take());
    }
    if invocation.global.json {
        output::document(&values);
    } else {
        let rows: Vec<_> = values
            .into_iter()
            .map(|(key, shown)| [key, shown.value.to_string(), shown.source])
            .collect();
        output::table(&rows);
    }
    Ok(0)
}

fn configured(config: &Config) -> BTreeMap<String, Shown> {
    let tree = config.settings.to_tree();
    let mut values = BTreeMap::new();
    let source_of = |path: &[&str]| {
        let layer = config.layers.iter().rfind(|layer| !config::at(&layer.tree, path).is_null());
        layer.map(|layer| layer.source.to_string()).unwrap_or_default()
    };
    for (path, value) in config::leaves(&tree) {
        let source = source_of(&path);
        values.insert(path.join("."), Shown { value: masked_value(&path, value), source });
    }
    // A project or an environment exists by being named, even with nothing in it.
    for section in [&["server", "projects"][..], &["environments"]] {
        for (name, value) in config::at(&tree, section).as_object().into_iter().flatten() {
            if config::leaves(value).is_empty() {
                let path = [section, &[name.as_str()]].concat();
                values.insert(path.join("."), Shown { value: json!({}), source: source_of(&path) });
            }
        }
    }
    values
}

/// The values that a run would use where none is configured.
fn implied(spec: &RunSpec, settings: &config::Settings) -> Vec<(&'static str, Shown)> {
    let shown = |value, source: &str| Shown { value, source: source.to_owned() };
    let default = |value| shown(value, "default");
    let mut values = vec![
        ("agent.kind", default(json!(settings.kind()))),
        (
            "agent.maxIterations",
            shown(
                json!(spec.limits.iterations),
                settings.max_iterations.map_or("default", |_| "maxIterations"),
            ),
        ),
        ("timeoutSeconds", default(json!(spec.limits.timeout.as_secs()))),
        ("toolResultBytes", default(json!(spec.tools.output.bytes))),
        ("commandTimeoutSeconds", default(json!(spec.tools.command_timeout.as_secs()))),
        ("snapshotBytes", default(json!(spec.workspace.snapshot_bytes))),
        ("verify.maxRepairs", default(json!(spec.limits.repairs))),
        ("sandbox.mode", default(json!(spec.tools.sandbox.mode))),
        ("sandbox.network", default(json!(spec.tools.sandbox.network))),
    ];
    if let Some(model) = spec.agent.model() {
        let endpoint = &model.endpoint;
        values.extend([
            ("agent.aiProvider", default(json!(endpoint.provider))),
            ("agent.model", default(json!(endpoint.model))),
            (
                "agent.baseUrl",
                shown(
                    json!(masked_url(&endpoint.base_url)),
                    endpoint.url_variable.unwrap_or("default"),
                ),
            ),
            ("agent.contextWindow", default(json!(model.window))),
            ("agent.maxTokens", default(json!(model.max_tokens))),
        ]);
        values.extend(endpoint.key().map(|key| ("key", shown(json!(MASK), &key.source()))));
    }
    values
}
