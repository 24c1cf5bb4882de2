//! Runs the agent with one tool of our own, and prints what it says.
//!
//! `cargo run --example custom_tool -- "what is ticket 7 about?"` needs a provider's key.

use reckon::{AgentConfig, EventKind, Run, Tool, ToolOutput, ToolSpec};
use serde_json::{Value, json};

struct Tickets;

#[reckon::async_trait]
impl Tool for Tickets {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({ "type": "object", "properties": { "id": { "type": "integer" } }, "required": ["id"] });
        ToolSpec::new("Ticket", "Look up a ticket by its id.", parameters).read_only()
    }

    async fn call(&self, arguments: Value) -> ToolOutput {
        match arguments["id"].as_u64() {
            Some(7) => ToolOutput::text("The login page is slow."),
            _ => ToolOutput::error("there is no such ticket"),
        }
    }
}

#[tokio::main]
async fn main() -> Result<std::process::ExitCode, Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).ok_or("give a prompt")?;
    let mut run = Run::builder(AgentConfig::default(), prompt)
        .tool(Tickets)
        .allowed_tools(["Read", "Grep", "Ticket"])
        .start()
        .await?;
    while let Some(event) = run.next_event().await {
        if let EventKind::Text { text, .. } = event.kind {
            println!("{text}");
        }
    }
    Ok(run.wait().await.exit_code.into())
}
