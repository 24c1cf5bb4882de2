//! opencode.

use serde_json::{Map, Value, json};

use crate::config::BUILT_IN_TOOLS;
use crate::event::{Failure, FailureKind};
use crate::mcp::ToolEndpoint;
use crate::runners::subprocess::CliSetup;
use crate::runners::subprocess::dialect::{
    CliCommand, CliEvent, Counted, Dialect, Invocation, TOKEN_VARIABLE, count, provider_failure,
    string,
};
use crate::{config, files};

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const CALL_TIMEOUT_MS: u64 = 86_400_000;

#[derive(Default)]
pub(crate) struct Opencode;

impl Dialect for Opencode {
    fn invocation(&mut self, turn: &Invocation) -> std::io::Result<CliCommand> {
        let (setup, mut call) =
            (turn.setup, CliCommand { briefs_in_prompt: true, ..CliCommand::default() });
        // With a title it makes no model call to find one.
        call.add(["run", "--format", "json", "--auto", "--title", "reckon"]);
        call.option("--model", setup.model.as_ref());
        call.option("--session", turn.session);
        call.add(&setup.args);

        // The last rule that matches wins, and a denied tool is removed. `edit` covers `write`.
        let mut rules = Map::from_iter([("*".to_owned(), json!("deny"))]);
        let own = turn
            .tools
            .iter()
            .map(|tool| if *tool == "Write" { "edit".to_owned() } else { tool.to_lowercase() });
        let allowed = own
            .chain(
                turn.endpoint
                    .into_iter()
                    .flat_map(ToolEndpoint::tools)
                    .map(|(server, tool)| format!("{server}_{tool}")),
            )
            .chain(["external_directory", "doom_loop"].map(str::to_owned));
        rules.extend(allowed.map(|name| (name, json!("allow"))));
        let given = setup
            .env
            .get(CONFIG_VARIABLE)
            .map(|json| config::parse_json(json, CONFIG_VARIABLE))
            .transpose();
        let mut config =
            given.map_err(std::io::Error::other)?.filter(Value::is_object).unwrap_or(json!({}));
        let headers = json!({ "Authorization": format!("Bearer {{env:{TOKEN_VARIABLE}}}") });
        let servers = turn.servers().map(|(name, url)| {
            (name.clone(), json!({ "type": "remote", "url": url, "headers": headers, "oauth": false, "enabled": true, "timeout": CALL_TIMEOUT_MS }))
        });
        let own = own_servers(setup).map(|name| (name, json!({ "enabled": false })));
        config["mcp"] = Value::Object(own.chain(servers).collect());
        // Rules merge key by key with the user's, in their order. Those of an agent that the user
        // does not have come last of all.
        config["agent"] = json!({ "reckon": { "mode": "primary", "permission": rules } });
        call.add(["--agent", "reckon"]);
        call.set(CONFIG_VARIABLE, config);
        call.set("OPENCODE_DISABLE_AUTOUPDATE", 1);
        if !setup.trusts_project {
            call.set("OPENCODE_DISABLE_PROJECT_CONFIG", 1);
        }
        setup
            .max_tokens
            .into_iter()
            .for_each(|tokens| call.set("OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX", tokens));
        Ok(call)
    }

    fn parse_line(&mut self, line: &Value) -> Vec<CliEvent> {
        let part = &line["part"];
        match line["type"].as_str().unwrap_or_default() {
            "step_start" => vec![CliEvent::Session(string(&line["sessionID"]))],
            "text" => vec![CliEvent::Text(string(&part["text"]))],
            "reasoning" => vec![CliEvent::Thinking(string(&part["text"]))],
            "tool_use" => call(part),
            "step_finish" => {
                let tokens = &part["tokens"];
                let output =
                    json!(count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])));
                // It gives 0 where it knows no price.
                let cost = part["cost"].as_f64().filter(|usd| *usd > 0.0);
                let usage = Counted::from_parts(
                    [
                        &tokens["input"],
                        &tokens["cache"]["read"],
                        &tokens["cache"]["write"],
                        &output,
                    ],
                    cost,
                );
                let ending = match part["reason"].as_str().unwrap_or_default() {
                    "tool-calls" => None,
                    "stop" => Some(Ok(String::new())),
                    reason => Some(Err(Failure::new(
                        FailureKind::Runner,
                        format!("its last reply ended with `{reason}`"),
                    ))),
                };
                [CliEvent::Step { usage: Some(usage), goes_on: ending.is_none() }]
                    .into_iter()
                    .chain(ending.map(CliEvent::Ended))
                    .collect()
            }
            "error" => {
                let (name, data) = (&line["error"]["name"], &line["error"]["data"]);
                let status =
                    data["statusCode"].as_u64().or((name == "ProviderAuthError").then_some(401));
                vec![CliEvent::Ended(Err(provider_failure(
                    status,
                    string(if data["message"].is_string() { &data["message"] } else { name }),
                )))]
            }
            _ => Vec::new(),
        }
    }
}

/// The names of the MCP servers in its own config files.
fn own_servers(setup: &CliSetup) -> impl Iterator<Item = String> {
    let configs = setup.settings_paths().into_iter().chain(setup.env.path("OPENCODE_CONFIG"));
    let names_in = |path: std::path::PathBuf| {
        let bytes = files::read_regular(&path, files::MIB).ok()?;
        let config = config::parse_json(&crate::text::decode(&bytes), "").ok()?;
        Some(config["mcp"].as_object()?.keys().cloned().collect::<Vec<_>>())
    };
    configs.filter_map(names_in).flatten()
}

/// It tells of a call only when the call is over.
fn call(part: &Value) -> Vec<CliEvent> {
    let (id, state) = (string(&part["callID"]), &part["state"]);
    let (mut tool, mut input) = (string(&part["tool"]), state["input"].clone());
    if let Some(ours) = BUILT_IN_TOOLS.iter().find(|ours| ours.eq_ignore_ascii_case(&tool)) {
        let fields = input.as_object().into_iter().flatten();
        (tool, input) = (
            (*ours).to_owned(),
            Value::Object(
                fields.map(|(name, value)| (config::snake_case(name), value.clone())).collect(),
            ),
        );
    }
    let is_error = state["status"] != "completed"
        || tool == "invalid"
        || state["metadata"]["exit"].as_i64().is_some_and(|code| code != 0);
    vec![
        CliEvent::CallStarted { id: id.clone(), tool, input },
        CliEvent::CallFinished {
            id,
            output: string(&state["output"]) + &string(&state["error"]),
            is_error,
        },
    ]
}
