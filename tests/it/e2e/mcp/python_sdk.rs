//! The loop uses a server on the official Python SDK, with a handshake and without.

use serde_json::{Value, json};

use super::{Connected, Transport, listening};
use crate::e2e::provided;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, fixture};

const STATELESS: &str = "2026-07-28";

fn shop(transport: Transport, revision: Option<&str>) -> Connected {
    let project = Project::plain();
    let (python, script) = (provided("E2E_MCP_PYTHON"), fixture("python_sdk_server.py"));
    let (mut entry, process) = match transport {
        Transport::Stdio => (json!({ "command": python, "args": [script] }), None),
        Transport::Http => listening(&project, project.command(python).arg(script)),
    };
    entry["acceptDefaults"] = true.into();
    if let Some(revision) = revision {
        entry["protocolVersion"] = revision.into();
    }
    Connected::new(project, "shop", entry, process)
}

fn takes_an_order(shop: &Connected, wire: Wire) {
    println!("on {wire:?}");
    let call = |tool: &str, arguments| Reply::call(format!("mcp__shop__{tool}"), arguments);
    // Each field has the wrong type or case, the line is in no list, and the order is in a string.
    let line = json!({ "product": 501, "count": "2", "size": "Large", "gift": null });
    let server = ModelServer::scripted(
        wire,
        vec![
            call("pack", json!({})),
            call("place_order", json!({ "order": json!({ "lines": line }).to_string() })),
            call("cancel_order", json!({ "number": 9 })),
            call("ship", json!({})),
            call("read_resource", json!({ "uri": "shop://hours" })),
            Reply::text("Done."),
        ],
    );

    let run = shop.project.run_on(wire, &server).finish();

    assert_eq!(server.refusals(), [""; 0]);
    let [packed, placed, cancelled, shipped, hours] = &run.outputs()[..] else {
        panic!("expected five results in {}", run.stdout);
    };
    assert_eq!(packed, "packed");
    assert_eq!(run.texts("tool_progress", "message"), ["half packed"]);
    let line = json!({ "product": "501", "count": 2, "size": "large", "gift": false });
    let order = json!({ "lines": [line], "note": null });
    assert_eq!(serde_json::from_str::<Value>(placed).ok(), Some(order), "{placed}");
    assert_has(cancelled, "there is no order 9");
    assert_eq!(run.events("tool_finished")[2]["is_error"], true);
    assert_eq!(shipped, "by post in 3 days");
    assert_has(hours, "nine to five");
}

fn adds_a_tool(shop: &Connected) {
    // Over HTTP, word of the change takes another connection than the result does.
    let server = ModelServer::with(Wire::Messages, |request| match request.results()[..] {
        [] => Reply::call("mcp__shop__open_tracking", json!({})),
        [.., "on their way"] => Reply::text("Done."),
        [.., last] if last.contains("mcp__shop__track\nSay where") => {
            Reply::call("mcp__shop__track", json!({}))
        }
        ref results => {
            Reply::call("Bash", json!({ "command": format!("sleep 0.1; echo {}", results.len()) }))
        }
    });
    shop.project.run_on(Wire::Messages, &server).finish().exits(0);
}

fn works(transport: Transport, revision: Option<&str>, wires: &[Wire]) {
    let shop = shop(transport, revision);
    assert_eq!(shop.passes_check()["protocol_version"], revision.unwrap_or("2025-11-25"));
    for wire in wires {
        takes_an_order(&shop, *wire);
    }
    adds_a_tool(&shop);
}

#[test]
#[ignore = "needs the Python SDK: scripts/e2e mcp"]
fn over_stdio() {
    works(Transport::Stdio, None, &[Wire::Messages]);
}

/// Every provider must take pydantic's schemas. Here that costs only one start of the server.
#[test]
#[ignore = "needs the Python SDK: scripts/e2e mcp"]
fn over_http_on_every_provider() {
    works(Transport::Http, None, &Wire::ALL);
}

#[test]
#[ignore = "needs the Python SDK: scripts/e2e mcp"]
fn stateless_over_stdio() {
    works(Transport::Stdio, Some(STATELESS), &[Wire::Messages]);
}

#[test]
#[ignore = "needs the Python SDK: scripts/e2e mcp"]
fn stateless_over_http() {
    works(Transport::Http, Some(STATELESS), &[Wire::Messages]);
}
