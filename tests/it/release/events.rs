//! The events of runs, items and jobs, as `--json` prints them.

use serde_json::{Value, json};

use super::facts::Facts;
use crate::support::forge::{Forge, TOKEN};
use crate::support::model_server::{Fault, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Finished, Project, call, fixture};

fn add_events(facts: &mut Facts, finished: &Finished) {
    for line in finished.stdout.lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        facts.add_value(event["type"].as_str().unwrap(), &event);
    }
}

fn write(path: &str) -> Reply {
    Reply::call("Write", json!({ "file_path": path, "content": "text\n" }))
}

fn done() -> Reply {
    Reply::text("Done.")
}

fn run_with_a_retry_and_a_check() -> Finished {
    let project = Project::git(&[]);
    project.user_config(json!({ "agent": { "retryDelayMs": 1 } }));
    let replies = vec![Reply::fault(Fault::Overloaded), write("a").thinking("Hmm."), done()];
    let model = ModelServer::scripted(Wire::Messages, replies);
    project.run_on(Wire::Messages, &model).args(["--verify=true", "--phase=implement"]).finish()
}

/// Its model has no known price, too.
fn run_that_compacts() -> Finished {
    let project = Project::plain();
    project.sh("seq 5000 > numbers");
    let mut page = 0;
    let model = ModelServer::with(Wire::Chat, move |request| {
        let asks_for_summary = request.tools.is_empty();
        if asks_for_summary || page == 20 {
            return done();
        }
        page += 1;
        Reply::call("Read", json!({ "file_path": "numbers", "offset": page, "limit": 500 }))
    });
    project.run_on(Wire::Chat, &model).arg("--context-window=12000").finish()
}

fn run_with_an_mcp_server() -> Finished {
    let project = Project::plain();
    let server = json!({ "command": "bash", "args": [fixture("mcp_server.sh")] });
    project.user_config(json!({ "mcpServers": { "t": server } }));
    project.calls(&[call("mcp__t__slow", json!({}))]).arg("-v").finish()
}

fn run_of_a_process() -> Finished {
    let project = Project::plain();
    let agent = json!({ "kind": "process", "command": "bash", "args": ["-c", "echo hello"] });
    project.user_config(json!({ "agent": agent }));
    project.reckon(&["run", "the task", "--json"]).finish()
}

fn verify_that_fails() -> Finished {
    let project = Project::git(&[("Makefile", "test:\n\tfalse\n")]);
    project.reckon(&["verify", "--json"]).finish()
}

#[test]
fn the_events_of_a_run_keep_their_fields() {
    let mut facts = Facts::default();
    add_events(&mut facts, run_with_a_retry_and_a_check().exits(0));
    add_events(&mut facts, run_that_compacts().exits(0));
    add_events(&mut facts, run_with_an_mcp_server().exits(0));
    add_events(&mut facts, run_of_a_process().exits(0));
    add_events(&mut facts, verify_that_fails().exits(4));
    facts.assert_keeps("run-events.txt");
}

#[test]
fn the_events_of_an_item_keep_their_fields() {
    let project = Project::cloned(&[]);
    project.write("../outside/notes.md", "- add a\n");
    let forge = Forge::start(vec![]);
    let story = json!({ "id": "S1", "title": "add a", "acceptanceCriteria": ["a exists"] });
    let review = |verdict| Reply::call("mcp__reckon__submit_review", verdict);
    // One run in each row.
    let replies = [
        vec![Reply::call("mcp__reckon__save_ideas", json!({ "ideas": [{ "title": "add" }] }))],
        vec![write(".reckon/items/001-add/research.md")],
        vec![
            write(".reckon/items/001-add/plan.md")
                .and_call("mcp__reckon__save_prd", json!({ "stories": [story] })),
        ],
        vec![write("a"), done()],
        vec![review(json!({ "approved": false, "reasons": ["b is missing"] }))],
        vec![write("b"), done()],
        vec![review(json!({ "approved": true, "reasons": [] }))],
    ];
    let mut replies = replies.concat();
    replies.push(Reply::text("Adds a and b."));
    let model = ModelServer::scripted(Wire::Messages, replies);
    let item = |args: &[&str]| {
        let mut command = project.reckon(&["item", "--json"]);
        command.args(args).on(Wire::Messages, &model).env("GITHUB_TOKEN", TOKEN);
        command
    };

    let mut facts = Facts::default();
    add_events(&mut facts, item(&["add", "--from=../outside/notes.md"]).finish().exits(0));
    add_events(&mut facts, item(&["run", "001", "--until=plan"]).finish().exits(0));
    let delivered = item(&["run", "001", "--pr", "--verify=true"]).args(forge.flags()).finish();
    add_events(&mut facts, delivered.exits(0));
    // Only an item that has been worked on shows stories and reviews.
    facts.add_value("item show", &item(&["show", "001"]).finish().exits(0).json());
    facts.assert_keeps("item-events.txt");
}

#[test]
fn the_events_of_a_job_keep_their_fields() {
    let project = Project::cloned(&[]);
    let forge = Forge::start(vec![]);
    let delivered = project.job(&["touch a"]).arg("--verify=true").args(forge.flags()).finish();
    let unchanged = project.job(&["true"]).finish();
    let failed = project.job(&["touch a"]).args(["--verify=false", "--max-repairs=0"]).finish();

    let mut facts = Facts::default();
    add_events(&mut facts, delivered.exits(0));
    add_events(&mut facts, unchanged.exits(0));
    add_events(&mut facts, failed.exits(4));
    facts.assert_keeps("job-events.txt");
}
