//! The `Agent` tool.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::delegation::{TASK, agent, prompt_of, runs_code, runs_command, team};
use crate::support::model_server::{KEY, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

fn starts(kind: &str, prompt: &str) -> Reply {
    Reply::call("Agent", agent(kind, prompt))
}

fn writes(path: &str) -> Reply {
    Reply::call("Write", json!({ "file_path": path, "content": "new\n" }))
}

#[test]
fn a_sub_agent_works_in_a_fresh_context_and_only_its_answer_returns() {
    for wire in Wire::ALL {
        let project = Project::plain();
        project.write("AGENTS.md", "Use tabs.");
        project.write("big.txt", "bulky text\n");
        let server = team(wire, |prompt, results| {
            let reply = match (prompt, results.len()) {
                (TASK, 0) => starts("general", "look").thinking("Hand it down."),
                (TASK, _) => Reply::text("Done."),
                (_, 0) => Reply::call("Read", json!({ "file_path": "big.txt" })).thinking("Read."),
                (_, 1) => writes("made.txt"),
                _ => Reply::text("It is bulky."),
            };
            reply.usage(90, 0, 10)
        });
        let run = project.run_on(wire, &server).finish();
        let outcome = run.exits(0).outcome();
        assert_eq!(server.refusals(), [""; 0], "{wire:?}");
        assert_eq!(
            server.last_for(TASK).results(),
            ["It is bulky.\n\n[It wrote or edited: made.txt]"]
        );
        assert_has(server.last_for("look").system, "Use tabs.");
        assert_eq!(
            json!([outcome["output"], outcome["iterations"], outcome["usage"]["input_tokens"]]),
            json!(["Done.", 5, 450])
        );

        let calls = run.events("tool_started");
        let place = |call: &Value| json!([call["tool"], call["agent_id"], call["parent_call_id"]]);
        let parent = &calls[0]["call_id"];
        assert_eq!(
            calls.iter().map(place).collect::<Value>(),
            json!([["Agent", null, null], ["Read", "a1", parent], ["Write", "a1", parent]])
        );
    }
}

#[test]
fn a_sub_agent_has_no_tool_that_its_parent_lacks() {
    for (flags, kind, tools) in [
        (&[][..], "general", "Read Write Edit Glob Grep Bash Agent Code"),
        (&[], "explore", "Read Glob Grep Code"),
        (&["--allowed-tools", "Agent,Read,Bash"], "general", "Read Bash Agent"),
        (&["--allowed-tools", "Agent,Read,Bash"], "Explore", "Read"),
    ] {
        let project = Project::plain();
        let server = team(Wire::Messages, move |prompt, results| match (prompt, results.len()) {
            (TASK, 0) => starts(kind, "work"),
            ("work", 0) => writes("a"),
            ("work", 1) => runs_code("await tools.Write({file_path: 'b', content: ''})"),
            _ => Reply::text("Done."),
        });
        project.run_on(Wire::Messages, &server).args(flags).finish().exits(0);
        assert_eq!(server.last_for("work").tools.join(" "), tools);
        let may_write = tools.contains("Write");
        assert_eq!([project.has("a"), project.has("b")], [may_write; 2], "{flags:?} {kind}");
    }
}

#[test]
fn the_sandbox_and_the_masks_hold_for_a_sub_agent() {
    let project = Project::plain();
    project.write("key.txt", KEY);
    let server = team(Wire::Messages, |prompt, results| match (prompt, results.len()) {
        (TASK, 0) => starts("general", "work"),
        ("work", 0) => runs_command("echo > ../outside/a; cat key.txt"),
        _ => Reply::text("Done."),
    });
    let run = project.run_on(Wire::Messages, &server).finish();
    assert!(!project.has("../outside/a"));
    assert_lacks(server.last_for("work").body.to_string(), KEY);
    assert_lacks(&run.exits(0).stdout, KEY);
    assert_lacks(std::fs::read_to_string(project.journal(&run.run_id())).unwrap(), KEY);
}

#[test]
fn each_agent_must_read_a_file_itself_before_it_replaces_it() {
    let project = Project::plain();
    project.write("a", "old\n");
    let server = team(Wire::Messages, |prompt, results| match (prompt, results.len()) {
        (TASK, 0) => Reply::call("Read", json!({ "file_path": "a" })),
        (TASK, 1) => starts("general", "work"),
        ("work", 0) => writes("a"),
        _ => Reply::text("Done."),
    });
    project.run_on(Wire::Messages, &server).finish().exits(0);
    assert_eq!(project.read("a"), "old\n");
}

#[test]
fn those_that_only_read_run_at_once_and_the_others_in_turn() {
    for (kind, order) in [("explore", "start start end end"), ("general", "start end start end")] {
        let project = Project::plain();
        let server = team(Wire::Messages, move |prompt, results| match (prompt, results) {
            (TASK, []) => starts(kind, "one").and_call("Agent", agent(kind, "two")),
            (TASK, _) => Reply::text("Done."),
            _ => Reply::text(prompt).after_pings(Duration::from_millis(100)),
        });
        let run = project.run_on(Wire::Messages, &server).finish();
        let events = run.exits(0).stdout.lines().map(|it| serde_json::from_str(it).unwrap());
        let seen = events.filter_map(|event: Value| match event["type"].as_str() {
            Some("tool_started") => Some("start"),
            Some("tool_finished") => Some("end"),
            _ => None,
        });
        assert_eq!(seen.collect::<Vec<_>>().join(" "), order);
        assert_eq!(server.last_for(TASK).results(), ["one", "two"]);
    }
}

#[test]
fn depth_and_number_are_capped() {
    let project = Project::plain();
    let server = team(Wire::Messages, |prompt, results| match results {
        [] => starts("general", &format!("{prompt}+")),
        [result, ..] => Reply::text(*result),
    });
    let run = project.run_on(Wire::Messages, &server).finish();
    assert_has(run.exits(0).outcome()["output"].as_str().unwrap(), "Error: ");
    let deepest = server.requests().into_iter().max_by_key(|it| prompt_of(it).len()).unwrap();
    assert_eq!(prompt_of(&deepest), "the task++");
    assert!(!deepest.tools.contains(&"Agent".to_owned()));

    let many =
        "const all = await Promise.allSettled(Array.from({length: 203}, (_, i) => agent(`${i}`)));
        text(all.filter((it) => it.value).length, all.at(-1).reason.message)";
    let server = team(Wire::Messages, move |prompt, results| match (prompt, results) {
        (TASK, []) => runs_code(many),
        _ => Reply::text("Done."),
    });
    project.run_on(Wire::Messages, &server).arg("--max-iterations=300").finish().exits(0);
    let last = server.last_for(TASK);
    assert!(last.results()[0].starts_with("200 "), "{:?}", last.results());
    assert_has(last.results()[0], "its limit of 200 sub-agents");
}

#[test]
fn a_bad_call_or_a_sub_agent_that_gives_up_is_an_error_for_its_parent() {
    let project = Project::plain();
    let server = team(Wire::Messages, |prompt, results| match (prompt, results.len()) {
        (TASK, 0) => starts("wizard", "a"),
        (TASK, 1) => starts("general", " "),
        (TASK, 2) => starts("general", "impossible"),
        (TASK, _) => Reply::text("Done."),
        _ => Reply::text("CANNOT COMPLETE: there is no such file"),
    });
    let outputs = project.run_on(Wire::Messages, &server).finish().outputs();
    assert_has(&outputs[0], "the types are general, explore");
    assert_has(&outputs[1], "the prompt is empty");
    assert_has(&outputs[2], "the sub-agent did not finish");
    assert_has(&outputs[2], "there is no such file");
}

#[test]
fn a_limit_that_a_sub_agent_reaches_ends_the_run_and_a_resume_goes_on_there() {
    for limit in ["--max-iterations=3", "--max-total-tokens=250"] {
        let project = Project::plain();
        let server = team(Wire::Messages, |prompt, results| {
            let reply = match (prompt, results.len()) {
                (TASK, 0) => starts("general", "count"),
                (TASK, _) => Reply::text(results[0]),
                (_, done @ ..4) => runs_command(&format!("echo {done} >> log")),
                _ => Reply::text("Counted."),
            };
            reply.usage(90, 0, 10)
        });
        project.run_on(Wire::Messages, &server).arg(limit).finish().exits(3);
        assert_eq!((server.request_count(), project.read("log")), (3, "0\n1\n".into()));

        let mut resume = project.reckon(&["resume", "--last", "--json", "--max-iterations=9"]);
        let resumed = resume.arg("--max-total-tokens=9999").on(Wire::Messages, &server).finish();
        assert_eq!(resumed.exits(0).outcome()["output"], "Counted.");
        assert_eq!((server.request_count(), project.read("log")), (7, "0\n1\n2\n3\n".into()));
    }
}

#[test]
fn the_sub_model_serves_sub_agents_and_scripts_at_its_own_price() {
    let project = Project::plain();
    let server = team(Wire::Messages, |prompt, results| {
        let reply = match (prompt, results.len()) {
            (TASK, 0) => starts("explore", "look"),
            (TASK, 1) => runs_code("text(await llm('ask'))"),
            _ => Reply::text("Done."),
        };
        reply.usage(10_000, 0, 0)
    });
    let models = ["--model=opus", "--sub-model=haiku"];
    let run = project.run_on(Wire::Messages, &server).args(models).finish();
    for (prompt, model) in [(TASK, "opus"), ("look", "haiku"), ("ask", "haiku")] {
        assert_has(server.last_for(prompt).model, model);
    }
    let cost = |event: &Value| event["cost_usd"].as_f64().unwrap();
    let costs: Vec<_> = run.exits(0).events("usage").iter().map(cost).collect();
    let (own, cheap) = (costs[0], costs[1]);
    assert_eq!(costs, [own, cheap, own, cheap, own]);
    assert!(
        cheap < own && (cost(&run.outcome()["usage"]) - costs.iter().sum::<f64>()).abs() < 1e-9
    );
}

#[test]
fn what_a_sub_agent_writes_is_checked_and_can_be_undone() {
    let project = Project::git(&[("a", "old\n")]);
    let server = team(Wire::Messages, |prompt, results| match (prompt, results.len()) {
        (TASK, 0) => starts("general", "work"),
        ("work", 0) => runs_code("await tools.Bash({command: 'echo new > a'})"),
        _ => Reply::text("Done."),
    });
    let run = project.run_on(Wire::Messages, &server).args(["--verify", "grep new a"]).finish();
    assert_eq!(run.exits(0).outcome()["verified"], true);
    project.reckon(&["runs", "undo", &run.run_id()]).finish().exits(0);
    assert_eq!(project.read("a"), "old\n");
}
