//! The logs and patches of a task's earlier attempts, and what a later one says of their work.

use rustix::process::Signal;
use serde_json::json;

use crate::jobs::publishing::hold_push_in;
use crate::support::forge::{Forge, Mishap};
use crate::support::service::{Service, project};
use crate::support::tasks::text;
use crate::support::{CommandExt, assert_has, assert_lacks, wait_until};

#[test]
fn a_retry_keeps_the_log_and_the_patch_of_the_attempts_before() {
    let project = project();
    let service = Service::start(&project, &[]);
    let number = project.path("../outside/number");
    let retry = |id: &str, attempt: u32| {
        std::fs::write(&number, format!("try-{attempt}\n")).unwrap();
        service.call("POST", &format!("/{id}/retry")).is(200);
        service.ends(id, "failed")
    };
    std::fs::write(&number, "try-1\n").unwrap();
    let id = service.submit(&service.admin, &format!("tee sum < {number:?}; exit 1"));
    service.ends(&id, "failed");
    let task = retry(&id, 2);
    let first = &task["earlier_attempts"][0];
    assert_eq!(json!([first["attempt"], first["has_patch"]]), json!([1, true]));
    let get = |rest: &str| service.call("GET", &format!("/{id}/{rest}"));
    for (query, wanted, other) in
        [("?attempt=1", "try-1", "try-2"), ("?attempt=2", "try-2", "try-1"), ("", "try-2", "try-1")]
    {
        for route in ["patch", "events"] {
            let body = get(&format!("{route}{query}")).body;
            assert_has(&body, wanted);
            assert_lacks(&body, other);
        }
    }
    for command in [&["job", "show", "--patch"][..], &["job", "logs", "--json"]] {
        let mut client = service.client(&service.admin, command);
        assert_has(
            &client.args([&id, "--attempt=1", "--project=web"]).finish().exits(0).stdout,
            "try-1",
        );
    }
    get("patch?attempt=3").is(404);
    get("patch?attempt=x").is(400);

    for attempt in 3..=12 {
        retry(&id, attempt);
    }
    get("patch?attempt=1").is(404);
    get("events?attempt=1").is(404);
    assert_has(get("patch?attempt=2").body, "+try-2");
    let patches = "find ~/.local/state/reckon/server/patches -mindepth 1";
    assert_eq!(project.sh(&format!("{patches} -type f")).lines().count(), 11);
    service.call("DELETE", &format!("/{id}")).is(204);
    assert_eq!(project.sh(patches), "");
}

#[cfg(feature = "grpc")]
#[test]
fn a_lost_worker_sends_its_patch_when_it_comes_back() {
    for signal in [Signal::KILL, Signal::INT] {
        let project = project();
        let service = Service::start(&project, &["--executor=workers", "--worker-grace=1"]);
        let old = service.worker("one").env("WHO", "old").start();
        let id = service.submit(&service.admin, "echo by-$WHO | tee sum; hold $WHO");
        service.wait_until_held(&id, 1);
        old.signal(signal);
        old.finish();
        wait_until("it is queued again", || service.task(&id)["attempt"] == 2);
        let get = |route: &str| service.call("GET", &format!("/{id}/{route}?attempt=1"));
        assert_has(get("events").body, "by-old");
        assert_has(get("patch").is(404).to_string(), "if its worker comes back");

        service.release("new");
        let _new = service.worker("one").env("WHO", "new").start();
        service.ends(&id, "completed");
        wait_until("the worker has tidied up", || {
            project.sh("cd ~/one; find jobs runs workspaces -mindepth 1 -maxdepth 1").is_empty()
        });
        assert_has(get("patch").body, "+by-old");
    }
}

#[test]
fn a_task_that_is_cancelled_as_it_publishes_says_so_and_its_retry_is_verified() {
    for name in [None, Some("nightly")] {
        let project = project();
        let (_release, held) = std::sync::mpsc::channel();
        let forge = Forge::start(vec![Mishap::Held(held)]);
        let flags = forge.flags();
        let service = Service::start(&project, &[&flags[0], &flags[1], "--verify=grep right sum"]);
        let mut body = service.body("echo right > sum");
        body["name"] = json!(name);
        let id = text(&service.post(&service.admin, &[], &body).is(201)["id"]).to_owned();
        wait_until("the pull request is open", || !forge.pulls().is_empty());
        service.call("POST", &format!("/{id}/cancel")).is(200);
        let task = service.ends(&id, "cancelled");
        let commit = project.origin(&format!("rev-parse {}", text(&task["branch"])));
        let link = "https://forge.test/team/app/pull/1";
        assert_eq!(json!([task["commit"], task["pr_url"]]), json!([commit, link]));

        service.call("POST", &format!("/{id}/retry")).is(200);
        let task = service.ends(&id, "completed");
        assert_eq!(
            json!([task["verified"], task["commit"], task["pr_url"], task["files_changed"]]),
            json!([true, commit, link, ["sum"]])
        );
        assert_eq!(task["evidence"]["level"], "proven");
        assert_has(service.call("GET", &format!("/{id}/patch")).body, "+right");
    }
}

#[test]
fn a_server_that_was_killed_during_a_push_asks_the_remote() {
    for (hook, status) in [("post-receive", "completed"), ("pre-receive", "failed")] {
        let project = project();
        hold_push_in(&project, hook);
        let service = Service::start(&project, &["--verify=grep right sum"]);
        let id = service.submit(&service.admin, "echo right > sum");
        wait_until("it pushes", || project.has("../outside/here"));
        let service = service.stop(Signal::KILL).1(&[]);
        let task = service.ends(&id, status);
        let on_remote = project.origin("for-each-ref --format='%(objectname)' refs/heads/reckon");
        assert_eq!(task["commit"].as_str().unwrap_or_default(), on_remote);
        assert_eq!(task["verified"], status == "completed");
        assert_has(service.call("GET", &format!("/{id}/patch")).body, "+right");
        wait_until("only the server's own files are left", || {
            project
                .sh("cd ~/.local/state/reckon; find jobs runs workspaces -mindepth 1 -maxdepth 1")
                .is_empty()
        });
    }
}
