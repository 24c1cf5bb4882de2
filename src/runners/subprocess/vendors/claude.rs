//! Claude Code. Amp prints the same events.

use serde_json::{Value, json};

use crate::event::{Failure, FailureKind};
use crate::runners::subprocess::dialect::{
    CliCommand, CliEvent, Counted, Dialect, Invocation, content_text, count, provider_failure,
    string,
};

#[derive(Default)]
pub(crate) struct Claude {
    /// The usage and the stop reason of the reply that is being streamed.
    streaming: Option<(Value, bool)>,
    /// The last reply that was counted, or that will be when its stream ends.
    counted_id: String,
}

impl Dialect for Claude {
    fn invocation(&mut self, turn: &Invocation) -> std::io::Result<CliCommand> {
        let (setup, mut call) = (turn.setup, CliCommand::default());
        call.add([
            "-p",
            "--verbose",
            "--output-format",
            "stream-json",
            "--include-partial-messages",
        ]);
        // `--tools` removes the others. Skipping permissions outright is refused to root.
        let servers = turn.servers().map(|(name, _)| format!("mcp__{name}"));
        let approved: Vec<_> =
            turn.tools.iter().map(|tool| (*tool).to_owned()).chain(servers).collect();
        call.add(["--tools", &turn.tools.join(","), "--permission-mode", "dontAsk"]);
        call.option("--allowedTools", Some(approved.join(",")).filter(|list| !list.is_empty()));
        call.add([
            "--strict-mcp-config",
            "--mcp-config",
            &json!({ "mcpServers": turn.server_entries() }).to_string(),
        ]);
        call.option("--setting-sources", (!setup.trusts_project).then_some("user"));
        call.option("--model", setup.model.as_ref());
        call.option("--max-turns", Some(turn.iterations_left));
        call.option("--max-budget-usd", turn.usd_limit);
        call.option("--resume", turn.session);
        let briefing = turn.files.join("briefing.txt");
        std::fs::write(&briefing, turn.briefing)?;
        call.option("--append-system-prompt-file", Some(briefing.display()));
        call.add(&setup.args);
        call.set("DISABLE_AUTOUPDATER", 1);
        // Its notes would steer later runs.
        call.set("CLAUDE_CODE_DISABLE_AUTO_MEMORY", 1);
        setup
            .max_tokens
            .into_iter()
            .for_each(|tokens| call.set("CLAUDE_CODE_MAX_OUTPUT_TOKENS", tokens));
        Ok(call)
    }

    fn parse_line(&mut self, line: &Value) -> Vec<CliEvent> {
        let blocks = line["message"]["content"].as_array().into_iter().flatten();
        match (
            line["type"].as_str().unwrap_or_default(),
            line["subtype"].as_str().unwrap_or_default(),
        ) {
            ("system", "init") => {
                let failed = line["mcp_servers"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|server| server["status"] == "failed");
                let warnings = failed.map(|server| {
                    CliEvent::Warning(format!(
                        "the CLI could not connect to the MCP server {}",
                        server["name"]
                    ))
                });
                let model = line["model"].as_str().map(|model| CliEvent::Model(model.to_owned()));
                [CliEvent::Session(string(&line["session_id"]))]
                    .into_iter()
                    .chain(model)
                    .chain(warnings)
                    .collect()
            }
            ("system", "api_retry") => {
                let message = format!(
                    "the provider answered {}: {}",
                    line["error_status"],
                    string(&line["error"])
                );
                vec![match provider_failure(line["error_status"].as_u64(), message) {
                    Failure { kind: FailureKind::Provider, message } => CliEvent::Retry {
                        message,
                        attempt: count(&line["attempt"]) as u32,
                        wait_ms: line["retry_delay_ms"].as_f64().unwrap_or(0.0) as u64,
                    },
                    lasting => CliEvent::Hopeless(lasting),
                }]
            }
            ("stream_event", _) => self.streamed(&line["event"]).into_iter().collect(),
            ("assistant", _) if line["is_api_error_message"] != true => {
                let mut heard: Vec<_> = blocks
                    .filter_map(|block| match block["type"].as_str()? {
                        "text" => Some(CliEvent::Text(string(&block["text"]))),
                        "thinking" => Some(CliEvent::Thinking(string(&block["thinking"]))),
                        "tool_use" => Some(CliEvent::CallStarted {
                            id: string(&block["id"]),
                            tool: string(&block["name"]),
                            input: block["input"].clone(),
                        }),
                        _ => None,
                    })
                    .collect();
                // A reply that was not streamed, as none of Amp's are.
                let id = string(&line["message"]["id"]);
                if id.is_empty() || std::mem::replace(&mut self.counted_id, id) != self.counted_id {
                    let goes_on =
                        heard.iter().any(|heard| matches!(heard, CliEvent::CallStarted { .. }));
                    heard.push(CliEvent::Step {
                        usage: counted(&line["message"]["usage"], None),
                        goes_on,
                    });
                }
                heard
            }
            ("user", _) => {
                let results = blocks.filter(|block| block["type"] == "tool_result");
                results
                    .map(|block| CliEvent::CallFinished {
                        id: string(&block["tool_use_id"]),
                        output: content_text(&block["content"]),
                        is_error: block["is_error"] == true,
                    })
                    .collect()
            }
            ("result", subtype) => {
                let total = counted(&line["usage"], line["total_cost_usd"].as_f64());
                total
                    .map(CliEvent::ResponseTotal)
                    .into_iter()
                    .chain([CliEvent::Ended(ending(line, subtype))])
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Claude {
    fn streamed(&mut self, event: &Value) -> Option<CliEvent> {
        match event["type"].as_str()? {
            "message_start" => {
                self.counted_id = string(&event["message"]["id"]);
                self.streaming =
                    Some((event["message"]["usage"].as_object()?.clone().into(), false));
                None
            }
            "content_block_delta" => {
                Some(CliEvent::Delta(event["delta"]["text"].as_str()?.to_owned()))
            }
            "message_delta" => {
                let (usage, goes_on) = self.streaming.as_mut()?;
                *goes_on = event["delta"]["stop_reason"] == "tool_use";
                for (name, tokens) in
                    event["usage"].as_object()?.iter().filter(|(_, tokens)| count(tokens) > 0)
                {
                    usage[name] = tokens.clone();
                }
                None
            }
            "message_stop" => self
                .streaming
                .take()
                .map(|(usage, goes_on)| CliEvent::Step { usage: counted(&usage, None), goes_on }),
            _ => None,
        }
    }
}

fn counted(usage: &Value, cost_usd: Option<f64>) -> Option<Counted> {
    let parts =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
            .map(|name| &usage[name]);
    usage.is_object().then(|| Counted::from_parts(parts, cost_usd))
}

fn ending(result: &Value, subtype: &str) -> Result<String, Failure> {
    let said = [&result["result"], &result["error"], &result["errors"][0]]
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or_default()
        .to_owned();
    match subtype {
        _ if result["stop_reason"] == "refusal" => {
            Err(Failure::new(FailureKind::Refusal, format!("the model refused: {said}")))
        }
        "success" if result["is_error"] != true => Ok(said),
        // An error of the API comes as a success that is an error.
        "success" if said.contains("/login") => {
            Err(Failure::new(FailureKind::Authentication, said))
        }
        "success" => Err(provider_failure(result["api_error_status"].as_u64(), said)),
        "error_max_turns" => Err(Failure::new(FailureKind::MaxIterations, said)),
        "error_max_budget_usd" => Err(Failure::new(FailureKind::Budget, said)),
        _ => Err(Failure::new(FailureKind::Runner, format!("{subtype}: {said}"))),
    }
}
