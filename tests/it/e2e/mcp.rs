//! The loop calls the tools of the MCP project's reference server, over stdio.

use serde_json::{Value, json};

use super::provided;
use crate::model_server::{Item, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has};

fn calls_the_reference_server(wire: Wire) {
    let project = Project::plain();
    let everything = json!({ "command": provided("E2E_MCP_EVERYTHING"), "args": ["stdio"] });
    project.user_config(json!({ "mcpServers": { "everything": everything } }));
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

    let run = project.run_on(wire, &server).finish();

    // Every request offers all of the server's tools, so this judges each of their schemas too.
    assert_eq!(server.refusals(), [""; 0]);
    let failed: Vec<_> =
        run.exits(0).events("tool_finished").iter().map(|call| call["is_error"] == true).collect();
    assert_eq!(failed, [false, false, false, true]);

    let last = server.requests().pop().unwrap();
    let offered = last.tools.iter().filter(|name| name.starts_with("mcp__everything__"));
    assert_eq!(offered.count(), 13, "{:?}", last.tools);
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

#[test]
#[ignore = "needs server-everything: scripts/e2e mcp"]
fn on_messages() {
    calls_the_reference_server(Wire::Messages);
}

#[test]
#[ignore = "needs server-everything: scripts/e2e mcp"]
fn on_responses() {
    calls_the_reference_server(Wire::Responses);
}

#[test]
#[ignore = "needs server-everything: scripts/e2e mcp"]
fn on_chat_completions() {
    calls_the_reference_server(Wire::Chat);
}

#[test]
#[ignore = "needs server-everything: scripts/e2e mcp"]
fn on_gemini() {
    calls_the_reference_server(Wire::Gemini);
}

#[test]
#[ignore = "needs server-everything: scripts/e2e mcp"]
fn on_ollama() {
    calls_the_reference_server(Wire::Ollama);
}
