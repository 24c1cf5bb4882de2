//! Iterations, tokens, dollars, and going round in circles.

use serde_json::json;

use crate::support::file_tools::edit;
use crate::support::model_server::{Fault, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, call, mcp};

/// Never finishes. Each reply costs 1,100 tokens and $0.003.
fn tireless() -> ModelServer {
    ModelServer::with(Wire::Messages, |request| {
        Reply::call("Glob", json!({ "pattern": request.items.len().to_string() }))
            .usage(1000, 0, 100)
    })
}

#[test]
fn each_limit_has_its_status_overshoots_by_one_reply_at_most_and_warns_the_model() {
    for (flag, limit, higher, status, kind, notice) in [
        ("--max-iterations", "10", "11", "max_iterations", "max_iterations", "2 replies left"),
        ("--max-total-tokens", "10500", "12000", "budget_exhausted", "budget", "1700 tokens left"),
        ("--max-cost", "0.029", "0.032", "budget_exhausted", "budget", "near its limit: $"),
    ] {
        let (project, server) = (Project::plain(), tireless());
        let run = project
            .run_on(Wire::Messages, &server)
            .args([flag, limit, "--verify", "true"])
            .finish();
        assert_has(run.fails(3, status, kind), flag);
        assert_eq!(
            json!([run.outcome()["iterations"], run.outcome()["verified"]]),
            json!([10, false])
        );
        let requests = server.requests();
        assert_lacks(requests[7].last_user_text(), "limit");
        assert_has(requests[8].last_user_text(), notice);

        project.reckon(&["resume", "--last"]).on(Wire::Messages, &server).finish().exits(3);
        project
            .reckon(&["resume", "--last", flag, higher])
            .on(Wire::Messages, &server)
            .finish()
            .exits(3);
        assert_eq!((server.request_count(), server.refusals()), (11, vec![]));
    }
}

#[test]
fn an_answer_on_the_last_iteration_is_verified_and_repairs_count() {
    let answers = json!([{ "text": "Done." }, { "text": "Done." }, { "text": "Done." }]);
    let project = Project::plain();
    assert_eq!(
        project
            .script(answers.clone())
            .args(["--max-iterations", "1", "--verify", "true"])
            .finish()
            .exits(0)
            .outcome()["verified"],
        true
    );
    let run = project.script(answers).args(["--max-iterations", "2", "--verify", "false"]).finish();
    run.fails(3, "max_iterations", "max_iterations");
    assert_eq!(run.outcome()["checks"][0]["passed"], false);
}

#[test]
fn a_cost_limit_needs_a_price() {
    let (project, server) = (Project::plain(), tireless());
    let run = || {
        project
            .run_on(Wire::Messages, &server)
            .args(["--model", "claude-unheard-of", "--max-cost", "1"])
            .finish()
    };
    assert_has(run().refusal(), "agent.prices");
    project.user_config(json!({ "agent": { "prices": { "input": 400, "output": 1000 } } }));
    assert_eq!(run().exits(3).outcome()["usage"]["cost_usd"], 1.0);
}

#[test]
fn a_short_cycle_gets_one_warning_and_then_is_stuck() {
    let project = Project::plain();
    for (cycle, iterations) in
        [(vec![bash("seq 20000")], 6), (vec![edit("a", "one", "two"), edit("a", "two", "one")], 10)]
    {
        project.write("a", "one");
        let run =
            project.calls(&cycle.iter().cycle().take(50).cloned().collect::<Vec<_>>()).finish();
        run.fails(3, "stuck", "stuck");
        assert_eq!(run.outcome()["iterations"], iterations);
        assert_eq!(
            project
                .reckon(&["runs", "show", "--last"])
                .finish()
                .stdout
                .matches("You are repeating")
                .count(),
            1
        );
    }
}

#[test]
fn honest_repetition_is_not_stuck() {
    let project = Project::plain();
    let counting = vec![bash("echo >> log; wc -l < log"); 12];
    let testing_after_each_change =
        (0..12).flat_map(|number| [bash(&format!("echo {number} > a")), bash("false")]).collect();
    let heeding_the_warning =
        [vec![bash("false"); 5], vec![bash("true")], vec![bash("false"); 5]].concat();
    let waiting = vec![bash("sleep 1; echo pending"); 7];
    for calls in [counting, testing_after_each_change, heeding_the_warning, waiting] {
        project.calls(&calls).finish().exits(0);
    }
}

#[test]
fn a_slow_call_that_only_mentions_sleep_is_no_wait() {
    let project = Project::plain();
    project.write("test_sleep.sh", "sleep 1.1");
    let run = project.calls(&vec![bash("bash test_sleep.sh"); 9]).finish();
    run.fails(3, "stuck", "stuck");
    assert_eq!(run.outcome()["iterations"], 6);
}

#[test]
fn an_mcp_tool_whose_job_is_to_wait_may_be_polled() {
    const SERVER: &str = r#"
        about='"capabilities":{"tools":{}},"serverInfo":{"name":"ci","version":"1"}'
        unknown='"error":{"code":-32601,"message":"unknown"}'
        answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":${BASH_REMATCH[1]},\"result\":$1}"; }
        while read -r line; do
          [[ $line =~ \"id\":([0-9]+) ]] || continue
          case $line in
            *'"initialize"'*) answer '{"protocolVersion":"2024-11-05",'"$about}" ;;
            *'"tools/list"'*)
              answer '{"tools":[{"name":"wait_for_build","inputSchema":{"type":"object"}}]}' ;;
            *'"tools/call"'*) sleep 1.1; answer '{"content":[{"type":"text","text":"pending"}]}' ;;
            *) echo "{\"jsonrpc\":\"2.0\",\"id\":${BASH_REMATCH[1]},$unknown}" ;;
          esac
        done"#;
    let project = mcp::project_with(json!({ "ci": { "command": "bash", "args": ["ci.sh"] } }));
    project.write("ci.sh", SERVER);
    let run = project.calls(&vec![call("mcp__ci__wait_for_build", json!({})); 7]).finish();
    assert_eq!(run.exits(0).outputs(), ["pending"; 7]);
}

#[test]
fn replies_that_break_off_count_against_the_budget() {
    let server =
        ModelServer::with(Wire::Chat, |_| Reply::fault(Fault::Dropped(Reply::text("Half").into())));
    let run = crate::support::impatient_project()
        .run_on(Wire::Chat, &server)
        .args(["--max-total-tokens", "2000"])
        .finish();
    run.fails(3, "budget_exhausted", "budget");
    assert_eq!(server.request_count(), 2);
}
