//! The loop uses the MCP project's reference server, over both transports.

use serde_json::{Value, json};

use super::{Connected, Transport, listening};
use crate::e2e::provided;
use crate::support::model_server::{Item, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, call, fixture};

/// 13 for any client, one each for a client with roots and with elicitation, and our two for resources.
const TOOLS: usize = 17;

fn everything(transport: Transport) -> Connected {
    let project = Project::plain();
    let program = provided("E2E_MCP_EVERYTHING");
    let (entry, process) = match transport {
        Transport::Stdio => (json!({ "command": program, "args": ["stdio"] }), None),
        Transport::Http => {
            let mut node = project.command("node");
            node.arg("--require").arg(fixture("loopback_only.cjs"));
            listening(&project, node.arg(program).arg("streamableHttp").env("PORT", "0"))
        }
    };
    Connected::new(project, "everything", entry, process)
}

fn gives_each_kind_of_result(everything: &Connected, wire: Wire) {
    println!("on {wire:?}");
    let call = |tool: &str, arguments| Reply::call(format!("mcp__everything__{tool}"), arguments);
    let server = ModelServer::scripted(
        wire,
        vec![
            call("echo", json!({ "message": "héllo ✓" })),
            call("get-tiny-image", json!({})),
            call("get-structured-content", json!({ "location": "Chicago" })),
            call("get-resource-reference", json!({ "resourceType": "Text", "resourceId": -1 })),
            Reply::text("Done."),
        ],
    );

    let run = everything.project.run_on(wire, &server).finish();

    // Every request offers all of the server's tools, so this judges each of their schemas too.
    assert_eq!(server.refusals(), [""; 0]);
    let failed: Vec<_> =
        run.exits(0).events("tool_finished").iter().map(|call| call["is_error"] == true).collect();
    assert_eq!(failed, [false, false, false, true]);

    let last = server.requests().pop().unwrap();
    let offered = last.tools.iter().filter(|name| name.starts_with("mcp__everything__"));
    assert_eq!(offered.count(), TOOLS, "{:?}", last.tools);
    let [text, image, structured, error] = last.results()[..] else {
        panic!("expected four results in {:?}", last.items);
    };
    assert_eq!(text, "Echo: héllo ✓");
    assert_has(image, "The image above is the MCP logo.");
    assert_eq!(last.items.iter().filter(|item| **item == Item::Image).count(), 1, "{image}");
    assert_eq!(
        serde_json::from_str::<Value>(structured).unwrap(),
        json!({ "temperature": 36, "conditions": "Light rain / drizzle", "humidity": 82 })
    );
    assert_has(error, "Invalid resourceId: -1");
}

fn serves_resources_and_talks_back(everything: &Connected) {
    let call = |tool: &str, arguments| call(&format!("mcp__everything__{tool}"), arguments);
    let document = "demo://resource/static/document/architecture.md";
    let calls = [
        call("trigger-long-running-operation", json!({ "duration": 0.3, "steps": 3 })),
        call("list_resources", json!({})),
        call("read_resource", json!({ "uri": document })),
        call("read_resource", json!({ "uri": "demo://resource/dynamic/blob/7" })),
        call("trigger-elicitation-request", json!({})),
        call("get-roots-list", json!({})),
    ];

    let run = everything.project.calls(&calls).finish();

    let [operation, listed, text, blob, elicited, roots] = &run.outputs()[..] else {
        panic!("expected six results in {}", run.stdout);
    };
    assert_has(operation, "Long running operation completed");
    let progress = run.events("tool_progress");
    let steps =
        progress.iter().map(|step| json!([step["server"], step["progress"], step["total"]]));
    assert_eq!(Vec::from_iter(steps), [1.0, 2.0, 3.0].map(|step| json!(["everything", step, 3.0])));
    assert_has(listed, document);
    assert_has(listed, "demo://resource/dynamic/blob/{resourceId}");
    assert_has(text, "# Everything Server");
    assert_has(blob, "Resource 7: This is a base64 blob");
    // The form requires a name, for which it has no default.
    assert_has(elicited, "User declined");
    assert_has(roots, &format!("file://{}/work", everything.project.root.display()));
}

fn works(transport: Transport) {
    let everything = everything(transport);
    let checked = everything.passes_check();
    assert_eq!(checked["tools"].as_array().unwrap().len(), TOOLS);
    assert_eq!(checked["prompts"][1]["arguments"], json!(["city", "state"]));
    for wire in Wire::ALL {
        gives_each_kind_of_result(&everything, wire);
    }
    serves_resources_and_talks_back(&everything);
}

#[test]
#[ignore = "needs server-everything: scripts/e2e mcp"]
fn over_stdio() {
    works(Transport::Stdio);
}

#[test]
#[ignore = "needs server-everything: scripts/e2e mcp"]
fn over_http() {
    works(Transport::Http);
}
