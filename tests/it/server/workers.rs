//! Workers, and what happens when they or their server go away.
#![cfg(feature = "grpc")]

use std::net::{Shutdown, TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::forge::Forge;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::service::{Service, project};
use crate::support::tasks::text;
use crate::support::{CommandExt, Project, assert_has, fixture, wait_until};

const WORKERS: &str = "--executor=workers";

fn printed(events: &[Value]) -> Vec<String> {
    events
        .iter()
        .filter(|event| event["type"] == "output")
        .map(|event| text(&event["message"]).to_owned())
        .collect()
}

#[test]
fn a_worker_takes_what_it_has_room_for_with_its_own_keys_and_obeys_cancel() {
    let project = project();
    let service = Service::start(&project, &[WORKERS, "--max-per-user=9", "--verify=test -e made"]);
    let ids = [(); 4].map(|()| {
        service.submit(
            &service.admin,
            "echo $OWN ${RECKON_TOKEN:-no} token; head -c 600000 /dev/urandom > made; hold",
        )
    });
    assert_eq!(service.task(&ids[0])["status"], "queued");
    let _worker = service
        .worker("one")
        .args(["--slots=2", "--queue=1", "--pass-env=*"])
        .env("OWN", "mine")
        .start();
    ids[..2].iter().for_each(|id| service.wait_until_held(id, 1));
    wait_until("the third is placed", || service.task(&ids[2])["message"] == "in the queue of one");
    assert_eq!(service.task(&ids[3])["status"], "queued");
    assert_has(service.request(&service.admin, "GET /metrics", &[], "").body, "reckon_workers 1\n");

    for id in [&ids[2], &ids[0]] {
        service.call("POST", &format!("/{id}/cancel")).is(200);
        service.ends(id, "cancelled");
    }
    service.release("");
    let task = service.ends(&ids[3], "completed");
    assert_eq!(
        json!([task["worker"], task["verified"], printed(&service.events(&ids[3]))[0]]),
        json!(["one", true, "mine no token"])
    );
    project.write("../patch", service.call("GET", &format!("/{}/patch", ids[3])).body);
    project.sh(&format!(
        "git apply --index ../patch; git fetch -q; git diff --cached --quiet {}",
        text(&task["commit"])
    ));
    wait_until("the worker has tidied up", || {
        project.sh("cd ~/one; find jobs runs workspaces -mindepth 1 || true").is_empty()
    });
}

/// Passes on connections, and cuts each after so many bytes from the worker.
fn unreliable_way_to(address: &str, bytes: u64) -> String {
    let (listener, address) = (TcpListener::bind("127.0.0.1:0").unwrap(), address.to_owned());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for worker in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&address) else { return };
            let ends = [&worker, &server].map(|end| end.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut &ends[1], &mut &ends[0]));
            let _ = std::io::copy(&mut std::io::Read::take(&worker, bytes), &mut &server);
            // Time for the server to store some of it, and for its answers to be lost.
            let _ = worker.shutdown(Shutdown::Both);
            std::thread::sleep(std::time::Duration::from_millis(300));
            let _ = server.shutdown(Shutdown::Both);
        }
    });
    url
}

#[test]
fn no_event_is_lost_or_doubled_when_the_connection_breaks() {
    let project = project();
    let service = Service::start(&project, &[WORKERS]);
    let way = unreliable_way_to(&service.url["http://".len()..], 40_000);
    let worker = service.worker("one").args(["--server", &way]).start();
    // They come at once, and are more than one connection can carry.
    let id = service.submit(&service.admin, "seq 400; touch made");
    assert_eq!(service.ends(&id, "completed")["attempt"], 1);
    assert_eq!(
        printed(&service.events(&id)),
        Vec::from_iter((1..=400).map(|number| number.to_string()))
    );
    worker.signal(Signal::INT);
    assert_has(&worker.finish().stderr, "trying again");
}

#[test]
fn a_job_goes_on_while_its_server_is_killed_and_started_again() {
    let project = project();
    let service = Service::start(&project, &[WORKERS]);
    let _worker = service.worker("one").start();
    let id = service.submit(&service.admin, "hold; seq 3; touch made");
    service.wait_until_held(&id, 1);
    let (_, start) = service.stop(Signal::KILL);
    project.write("../outside/go", "");
    wait_until("the work is done", || {
        !project.sh("find ~/one/jobs -name changes.patch || true").is_empty()
    });
    assert_eq!(project.origin("branch --list 'reckon/*'"), "", "it must ask before it publishes");

    let service = start(&[WORKERS]);
    assert_eq!(service.ends(&id, "completed")["attempt"], 1);
    assert_eq!(printed(&service.events(&id)), ["held", "1", "2", "3"]);
}

#[test]
fn a_lost_workers_job_is_given_out_again_and_the_old_holder_cannot_publish() {
    for signal in [Signal::KILL, Signal::STOP, Signal::INT] {
        let (project, forge) = (project(), Forge::start(vec![]));
        let flags = forge.flags();
        let service =
            Service::start(&project, &[WORKERS, "--worker-grace=1", &flags[0], &flags[1]]);
        let old = service.worker("old").env("WHO", "old").start();
        let id = service.submit(&service.admin, "echo $WHO > who; hold $WHO");
        service.wait_until_held(&id, 1);
        old.signal(signal);
        let _new = service.worker("new").env("WHO", "new").start();
        service.wait_until_held(&id, 2);

        // The old one wakes up with its work done, while the new one has yet to publish.
        service.release("old");
        if signal == Signal::STOP {
            old.signal(Signal::CONT);
            wait_until("the old one has let go", || project.sh("ls ~/old/jobs").is_empty());
        }
        assert_eq!(
            (project.origin("branch --list 'reckon/*'").as_str(), forge.pulls().len()),
            ("", 0)
        );
        service.release("new");
        let task = service.ends(&id, "completed");
        assert_eq!(
            json!([task["attempt"], task["worker"], forge.pulls().len()]),
            json!([2, "new", 1])
        );
        assert_eq!(project.origin(&format!("show {}:who", text(&task["branch"]))), "new");
    }
}

#[test]
fn a_task_that_loses_three_workers_fails() {
    let project = project();
    let service = Service::start(&project, &[WORKERS, "--worker-grace=1"]);
    let id = service.submit(&service.admin, "hold");
    for times in 1..=3 {
        let _worker = service.worker("one").start();
        service.wait_until_held(&id, times);
    }
    assert_has(
        service.ends(&id, "failed")["error"].to_string(),
        "its worker is gone, for the third time",
    );
}

#[test]
fn sigterm_lets_a_worker_finish_what_it_has() {
    let project = project();
    let service = Service::start(&project, &[WORKERS, "--max-per-user=2"]);
    let worker = service.worker("one").arg("--slots=1").start();
    let id = service.submit(&service.admin, "touch made; hold");
    service.wait_until_held(&id, 1);
    let waiting = service.submit(&service.admin, "hold");
    wait_until("it is placed", || service.task(&waiting)["worker"] == "one");
    worker.signal(Signal::TERM);
    wait_until("it is handed back", || service.task(&waiting)["status"] == "queued");
    service.release("");
    worker.finish().exits(0);
    assert_eq!(service.ends(&id, "completed")["attempt"], 1);
}

#[test]
fn a_worker_needs_its_own_kind_of_token_and_tls_beyond_loopback() {
    let project = project();
    let local = Service::start(&project, &[]);
    assert_has(&local.worker("one").finish().exits(1).stderr, "--executor workers");
    assert_has(
        &local.worker("one").env("RECKON_TOKEN", &local.admin).finish().exits(1).stderr,
        "no such worker token",
    );
    assert_has(
        local.worker("one").arg("--server=http://reckon.invalid").finish().refusal(),
        "--allow-plaintext",
    );
    let admin = local.admin.clone();
    drop(local);

    let [certificate, key] = ["certificate", "key"]
        .map(|name| fixture(&format!("tls/{name}.pem")).display().to_string());
    let service =
        Service::start(&project, &[WORKERS, "--tls-cert", &certificate, "--tls-key", &key]);
    assert!(service.url.starts_with("https://"));
    let submit = |flags: &[&str]| {
        service.client(&admin, &["job", "submit", "touch made", "-f"]).args(flags).finish()
    };
    assert_has(&submit(&[]).exits(1).stderr, "--ca-cert");
    let token = service.token("--worker");
    let worker =
        service.worker("one").args(["--ca-cert", &certificate]).env("RECKON_TOKEN", &token).start();
    submit(&["--ca-cert", &certificate]).exits(0);
    project.reckon(&["token", "revoke", &token]).finish().exits(0);
    assert_has(&worker.finish().exits(1).stderr, "no such worker token");
}

#[test]
fn a_workers_flags_raise_no_limit_and_drop_no_check() {
    let project = project();
    let service = Service::start(&project, &[WORKERS, "--verify=false", "--max-repairs=0"]);
    let _worker = service.worker("one").args(["--verify=true", "--timeout=1h"]).start();
    let checks = service.ends(&service.submit(&service.admin, "touch made"), "verification_failed")
        ["checks"]
        .take();
    assert_eq!(json!([checks[0]["name"], checks[1]["name"]]), json!(["false", "true"]));
    let mut brief = service.body("hold");
    brief["timeout_seconds"] = 1.into();
    service.ends(text(&service.post(&service.admin, &[], &brief).is(201)["id"]), "timed_out");
}

#[test]
fn a_job_passes_over_a_worker_that_cannot_start_it() {
    let project = project();
    let service = Service::start(&project, &[WORKERS, "--max-per-user=9"]);
    let _keyless = service.worker("keyless").args(["--agent=rlm", "--slots=9"]).start();
    assert_eq!(
        service.ends(&service.submit(&service.admin, "true"), "failed")["error"]["kind"],
        "config"
    );
    let _able = service.worker("able").args(["--slots=1", "--queue=0"]).start();
    wait_until("both are there", || {
        service.request(&service.admin, "GET /metrics", &[], "").body.contains("reckon_workers 2")
    });
    for id in [(); 3].map(|()| service.submit(&service.admin, "touch made")) {
        let task = service.ends(&id, "completed");
        assert_eq!(json!([task["worker"], task["attempt"]]), json!(["able", 1]));
    }
}

#[test]
fn a_job_that_is_handed_back_is_no_loss_and_keeps_its_budget() {
    let project = Project::cloned(&[("sum", "wrong\n")]);
    let model = ModelServer::with(Wire::Messages, |_| {
        Reply::call("Bash", json!({ "command": "sleep 600" })).usage(1000, 0, 0)
    });
    let service = Service::start(&project, &[WORKERS, "--max-total-tokens=3001"]);
    let id = service.submit(&service.admin, "work");
    for times in 1..=3 {
        let worker = service.worker("one").on(Wire::Messages, &model).start();
        wait_until("it has spent more", || {
            service.task(&id)["usage"]["input_tokens"] == times * 1000
        });
        worker.signal(Signal::INT);
        worker.finish().exits(0);
    }
    let quick = ModelServer::with(Wire::Messages, |_| {
        Reply::call("Bash", json!({ "command": "true" })).usage(1000, 0, 0)
    });
    let _worker = service.worker("one").on(Wire::Messages, &quick).start();
    assert_eq!(service.ends(&id, "budget_exhausted")["attempt"], 4);
    assert_eq!(quick.request_count(), 1);
}
