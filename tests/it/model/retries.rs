//! Provider faults: which pass, which last, and what becomes of a failed reply.

use serde_json::json;

use crate::support::model_server::{Fault, KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, assert_has, assert_lacks, impatient_project};

fn doomed() -> Box<Reply> {
    Box::new(Reply::text("Never mind.").and_call("Bash", json!({ "command": "touch ran" })))
}

#[test]
fn passing_faults_are_retried_and_no_part_of_a_failed_reply_counts() {
    for wire in Wire::ALL {
        let faults = [
            Fault::Overloaded,
            Fault::RateLimited { wait_ms: 150 },
            Fault::ErrorInStream(doomed()),
            Fault::Dropped(doomed()),
        ];
        let server = ModelServer::scripted(
            wire,
            faults.into_iter().map(Reply::fault).chain([Reply::text("Done.")]).collect(),
        );
        let project = impatient_project();
        let run = project.run_on(wire, &server).finish();
        assert_eq!(run.exits(0).outcome()["iterations"], 1, "{wire:?}");
        let retries = run.events("retry");
        assert_eq!(retries.len(), 4);
        assert!(
            (150..=165).contains(&retries[1]["wait_ms"].as_u64().unwrap()),
            "{wire:?}: {}",
            retries[1]
        );
        assert!(retries[2]["ts"].as_u64().unwrap() >= retries[1]["ts"].as_u64().unwrap() + 150);
        assert!(
            server.requests().iter().all(|request| request.items.len() == 1) && !project.has("ran")
        );
        assert_eq!(run.texts("text", "text"), ["Done."]);
    }
}

#[test]
fn a_stalled_stream_is_retried() {
    std::thread::scope(|scope| {
        for wire in Wire::ALL {
            scope.spawn(move || {
                let mut faults = vec![Fault::PingsOnly, Fault::Stalled(doomed())];
                let server = ModelServer::with(wire, move |_| {
                    faults.pop().map_or(Reply::text("Done."), Reply::fault)
                });
                let project = impatient_project();
                let run = project.run_on(wire, &server).env("API_TIMEOUT_MS", "300").finish();
                assert!(run.exits(0).events("retry").len() >= 2 && !project.has("ran"));
            });
        }
    });
}

#[test]
fn lasting_faults_fail_at_once_and_say_what_to_do() {
    for wire in Wire::ALL {
        for (fault, kind, advice) in [
            (Fault::Quota, "quota", "resume"),
            (Fault::UnknownModel, "unknown_model", "--model"),
            (Fault::Html, "provider", "base URL"),
        ] {
            let server = ModelServer::scripted(wire, vec![Reply::fault(fault)]);
            let run = impatient_project().run_on(wire, &server).finish();
            assert_has(run.fails(1, "failed", kind), advice);
            assert_eq!(server.request_count(), 1);
        }
    }
    for (wire, variable) in [
        (Wire::Messages, "ANTHROPIC_API_KEY"),
        (Wire::Responses, "OPENAI_API_KEY"),
        (Wire::Chat, "RECKON_API_KEY"),
        (Wire::Gemini, "GEMINI_API_KEY"),
    ] {
        let run = impatient_project()
            .run_on(wire, &ModelServer::scripted(wire, vec![]))
            .env(variable, "wrong")
            .finish();
        assert_has(run.fails(1, "failed", "authentication"), variable);
        assert_eq!(run.events("retry").len(), 0);
    }
}

#[test]
fn retries_are_bounded_and_back_off() {
    let server = ModelServer::with(Wire::Messages, |_| Reply::fault(Fault::Overloaded));
    let run = impatient_project().run_on(Wire::Messages, &server).finish();
    assert_has(run.fails(1, "failed", "provider"), "11 attempts");
    assert!((256..=512).contains(&run.events("retry")[9]["wait_ms"].as_u64().unwrap()));
}

#[test]
fn a_long_wait_is_obeyed_only_while_the_deadline_allows() {
    let server = ModelServer::with(Wire::Messages, |_| {
        Reply::fault(Fault::RateLimited { wait_ms: 1_800_000 })
    });
    let project = impatient_project();
    assert_has(
        project
            .run_on(Wire::Messages, &server)
            .args(["--timeout", "10m"])
            .finish()
            .fails(1, "failed", "provider"),
        "1800 s",
    );

    let mut child = project
        .run_on(Wire::Messages, &server)
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let events = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    let retry = events.map(Result::unwrap).find(|line| line.contains("\"retry\""));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_has(retry.unwrap(), "\"wait_ms\":1800");
}

#[test]
fn a_server_that_was_never_reached_gets_few_tries_and_the_key_stays_out_of_the_error() {
    // Bound and not listening, so that the port refuses connections and nobody else gets it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let run = impatient_project()
        .reckon(&["run", "x", "--json", "--base-url", &url])
        .env("GEMINI_API_KEY", KEY)
        .finish();
    assert_has(run.fails(1, "failed", "unreachable"), &url);
    assert_eq!(run.events("retry").len(), 4);
    assert_lacks(&run.stdout, KEY);
}
