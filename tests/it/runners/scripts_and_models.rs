//! `llm` in scripts, and the resume of a run that has handed work down.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::delegation::{TASK, agent, prompt_of, runs_code, runs_command, team};
use crate::support::model_server::{Fault, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, impatient_project};

/// The main agent runs `script`, and answers with its result.
fn scripting(
    wire: Wire,
    script: &'static str,
    mut llm: impl FnMut(&str) -> Reply + Send + 'static,
) -> ModelServer {
    ModelServer::with(wire, move |request| {
        let reply = match (prompt_of(request), &request.results()[..]) {
            (TASK, []) => runs_code(script),
            (TASK, [result, ..]) => Reply::text(*result),
            _ => return llm(request.last_user_text()),
        };
        reply.usage(90, 0, 10)
    })
}

#[test]
fn llm_calls_run_sixteen_at_a_time_and_cost_tokens_but_no_iterations() {
    let script = "const all = await Promise.all(Array.from({length: 40}, (_, i) => llm(`${i}`)));
        text(all.every((answer, i) => answer === `<${i}>`))";
    for wire in Wire::ALL {
        let project = Project::plain();
        let server =
            scripting(wire, script, |prompt| Reply::text(format!("<{prompt}>")).usage(9, 0, 1));
        let run = project.run_on(wire, &server).arg("--max-iterations=3").finish();
        let outcome = run.exits(0).outcome();
        assert_eq!(
            json!([outcome["output"], outcome["iterations"], outcome["usage"]["input_tokens"]]),
            json!(["true", 2, 2 * 90 + 40 * 9])
        );
        assert_eq!(server.last_for("7").tools, [""; 0]);

        let (mut running, mut most) = (0, 0);
        for event in run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            if event["tool"] == "llm" {
                running += if event["type"] == "tool_started" { 1 } else { -1 };
                most = most.max(running);
            }
        }
        assert!((2..=16).contains(&most), "{wire:?}: {most}");
    }
}

#[test]
fn a_budget_is_overshot_only_by_the_calls_in_flight_and_a_resume_pays_for_none_again() {
    let project = Project::plain();
    let script =
        "text((await Promise.all(Array.from({length: 100}, (_, i) => llm(`${i}`)))).length)";
    let server = team(Wire::Messages, move |prompt, results| match (prompt, results.last()) {
        (TASK, Some(result)) if result.starts_with("100\n") => Reply::text("Done."),
        (TASK, _) => runs_code(script).usage(90, 0, 10),
        _ => Reply::text("a").usage(90, 0, 10).after_pings(Duration::from_millis(20)),
    });
    let run = project.run_on(Wire::Messages, &server).arg("--max-total-tokens=2000").finish();
    let usage = &run.exits(3).outcome()["usage"];
    let requests = server.request_count();
    assert!((20..=20 + 15).contains(&requests), "{requests}");
    assert_eq!(usage["input_tokens"], 90 * requests);

    let mut resume = project.reckon(&["resume", "--last", "--max-total-tokens=99999"]);
    resume.on(Wire::Messages, &server).finish().exits(0);
    assert_eq!(server.requests().iter().filter(|it| it.tools.is_empty()).count(), 100);
}

#[test]
fn a_schema_gives_a_value_and_a_failure_rejects_only_its_own_call() {
    let script = "const schema = {type: 'object', required: ['n']};
        for (const prompt of ['fenced', 'wordy', 'cut', 'refused', 'blocked', 'flaky', 'x'.repeat(9e6), ''])
            await llm(prompt, {schema}).then((it) => text(it.n), (error) => text(error.message))";
    let mut has_failed = false;
    let server = scripting(Wire::Messages, script, move |prompt| match prompt {
        "fenced" => Reply::text("```json\n{\"n\": 1}\n```"),
        "wordy" => Reply::text("Two."),
        "cut" => Reply::text("{").cut_off(),
        "refused" => Reply::refusal("no"),
        "blocked" => {
            Reply::error(400, "invalid_request_error", "Output blocked by content filtering policy")
        }
        "flaky" if !std::mem::replace(&mut has_failed, true) => Reply::fault(Fault::Overloaded),
        "flaky" => Reply::text("{\"n\": 3}"),
        _ => Reply::text("{\"n\": 2}"),
    });
    let outcome = impatient_project().run_on(Wire::Messages, &server).finish().exits(0).outcome();
    let lines: Vec<_> = outcome["output"].as_str().unwrap().lines().collect();
    let expected = ["1", "2", "cut off", "refused", "blocked", "3", "split it", "not empty"];
    assert_eq!(lines.len(), expected.len(), "{lines:?}");
    lines.iter().zip(expected).for_each(|(line, part)| assert_has(line, part));
}

#[test]
fn what_a_failed_script_had_been_answered_is_not_asked_again_until_it_has_served() {
    let asks = "text(await agent('append'), await llm('ask'));";
    let project = Project::plain();
    let server = team(Wire::Messages, move |prompt, results| match (prompt, results.len()) {
        (TASK, 0) => runs_code(&format!("{asks} null.x")),
        (TASK, 1) => runs_code("text('a look around')"),
        (TASK, 2) => runs_code(asks),
        (TASK, 3) => runs_code("text(await llm('ask'))"),
        ("append", 0) => runs_command("echo once >> log"),
        _ => Reply::text("Done."),
    });
    project.run_on(Wire::Messages, &server).finish().exits(0);
    assert_eq!(project.read("log"), "once\n");
    assert_eq!(server.requests().iter().filter(|it| prompt_of(it) == "ask").count(), 2);
    let last = server.last_for(TASK);
    assert_has(last.results()[0], "are kept");
    assert_has(last.results()[2], "Done. Done.\n\n[It got 2 answers that an earlier script had.");
}

#[test]
fn a_sub_model_that_does_not_exist_ends_the_run_and_is_named() {
    for script in ["await llm('ask').catch(text)", "await agent('ask').catch(text)"] {
        let server = scripting(Wire::Messages, script, |_| Reply::fault(Fault::UnknownModel));
        let run = Project::plain().run_on(Wire::Messages, &server).arg("--sub-model=typo").finish();
        assert_has(run.fails(1, "failed", "unknown_model"), "Check --sub-model.");
    }
}

/// Each command appends a word of its own. No agent makes a call a second time.
fn busy_team(wire: Wire) -> ModelServer {
    let append = |word: &str| format!("echo {word} >> log");
    team(wire, move |prompt, results| {
        match (prompt, results.len()) {
        (TASK, 0) => Reply::call("Agent", agent("general", "outer")).thinking("Hand it down."),
        (TASK, 1) => runs_code(
            "await tools.Bash({command: 'echo s1 >> log'}); store('k', 1);
            await Promise.all([llm('ask'), agent('inner'), agent('reader', {subagent_type: 'explore'})]);
            await tools.Bash({command: 'echo s2 >> log'})",
        ),
        (TASK, 2) => Reply::call("Agent", agent("explore", "reader"))
            .and_call("Agent", agent("explore", "second reader")),
        ("outer", 0) => runs_command(&append("o1")).thinking("Signed."),
        ("outer", 1) => Reply::call("Agent", agent("general", "nested")),
        ("outer", 2) => runs_code("await tools.Bash({command: 'echo o2 >> log'})"),
        ("nested" | "inner", 0) => runs_command(&append(prompt)),
        ("reader" | "second reader", 0) => Reply::call("Glob", json!({ "pattern": "*" })),
        _ => Reply::text(format!("Done with {prompt}.")),
    }
    })
}

#[test]
fn a_journal_cut_after_any_record_resumes_with_no_side_effect_twice() {
    let wire = Wire::Messages;
    let project = Project::plain();
    let server = busy_team(wire);
    let id = project.run_on(wire, &server).finish().exits(0).run_id();
    assert_eq!(project.read("log"), "o1\nnested\no2\ns1\ninner\ns2\n");
    let journal = std::fs::read_to_string(project.journal(&id)).unwrap();
    let lines: Vec<_> = journal.split_inclusive('\n').collect();
    let effect = regex::Regex::new(r#""call_started".*"command":"echo (\w+) "#).unwrap();
    for cut in 1..=lines.len() {
        let kept = lines[..cut].concat();
        let torn = lines.get(cut).map_or("", |next| &next[..next.len() / 2]);
        std::fs::write(project.journal(&id), kept.clone() + torn).unwrap();
        // A call whose start was recorded is taken to have had its effect.
        let done: String = effect.captures_iter(&kept).map(|it| format!("{}\n", &it[1])).collect();
        project.write("log", done);

        let run = project.reckon(&["resume", &id, "--json"]).on(wire, &server).finish();
        assert_eq!(run.exits(0).outcome()["output"], "Done with the task.", "cut after {cut}");
        let log = project.read("log");
        let count = |word| log.lines().filter(|line| *line == word).count();
        // A sub-agent is continued. A script is not, so its later calls may be missing.
        assert_eq!(["o1", "nested"].map(count), [1, 1], "cut after {cut}: {log}");
        assert!(["o2", "s1", "inner", "s2"].map(count).iter().all(|n| *n <= 1), "{cut}: {log}");
        let last = server.last_for(TASK);
        assert_eq!(last.results()[0], "Done with outer.", "cut after {cut}");
        assert_eq!(last.results()[2..], ["Done with reader.", "Done with second reader."]);
        project.reckon(&["runs", "show", &id]).finish().exits(0);
    }
    assert_eq!(server.refusals(), [""; 0]);
}

#[test]
fn a_resume_keeps_the_store_and_says_what_an_interrupted_script_had_done() {
    let project = Project::plain();
    let server = team(Wire::Messages, |_, results| match results.len() {
        0 => runs_code(
            "const lost = 1; store('k', [2]); await tools.Bash({command: 'touch began; sleep 60'})",
        ),
        1 => runs_code("text(load('k'), typeof lost)"),
        _ => Reply::text("Done."),
    });
    let running = project.run_on(Wire::Messages, &server).start();
    crate::support::wait_until("the script has begun", || project.has("began"));
    running.signal(rustix::process::Signal::KILL);
    running.finish();
    project.reckon(&["resume", "--last"]).on(Wire::Messages, &server).finish().exits(0);
    let last = server.last_for(TASK);
    assert_has(last.results()[0], "was interrupted");
    assert_has(last.results()[0], "touch began");
    assert_has(last.results()[1], "[2] undefined\n");
    assert_has(last.results()[1], "the variables of earlier scripts are gone");
}

#[test]
fn an_exported_run_replays_with_its_sub_agents_and_its_answers() {
    let project = Project::plain();
    let server = busy_team(Wire::Messages);
    let id = project.run_on(Wire::Messages, &server).finish().exits(0).run_id();
    let exported = project.reckon(&["runs", "export", &id]).finish();
    project.write("../replay.json", &exported.exits(0).stdout);
    let log = project.read("log");
    project.write("log", "");
    project.reckon(&["replay", "../replay.json"]).finish().exits(0);
    assert_eq!(project.read("log"), log);
}
