//! A task's evidence, and what a request may ask of it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::calculator::*;
use crate::support::service::{Service, project};
use crate::support::tasks::text;
use crate::support::{CommandExt, Project, assert_has};

fn calculator() -> Project {
    let project = project();
    for (name, content) in FILES {
        project.write(name, content);
    }
    project.sh("git add -A; git commit -qm calculator; git push -q origin main");
    project
}

/// Submits with the client, and returns the task once it has ended.
#[track_caller]
fn submit(service: &Service, change: &str, flags: &[&str], status: &str) -> Value {
    let mut client = service.client(&service.admin, &["job", "submit", change, "--project=web"]);
    let repo = service.body("")["repo"].clone();
    let submitted = client.args(["--repo", text(&repo)]).args(flags).finish();
    service.ends(submitted.exits(0).stdout.trim(), status)
}

fn assert_the_flags_hold(service: &Service) {
    assert_eq!(evidence(&submit(service, FIX, &["--require=proven"], "completed")), proven());
    for (change, flag, status, wanted, verified) in [
        (CHEAT, "--require=passing", "verification_failed", "altered", false),
        (CHEAT, "--allow-test-changes=tests/**", "completed", "passing", true),
        (IDLE, "--allow-known-failures", "completed", "passing", false),
        (FIX, "--no-evidence", "completed", "passing", true),
    ] {
        let task = submit(service, change, &[flag], status);
        assert_eq!((level(&task), &task["verified"]), (wanted, &json!(verified)), "{flag}");
    }
}

#[test]
fn a_task_takes_the_four_flags() {
    let project = calculator();
    assert_the_flags_hold(&Service::start(&project, &[CHECK, "--max-repairs=0"]));
}

#[cfg(feature = "grpc")]
#[test]
fn the_flags_reach_a_worker_and_the_evidence_comes_back() {
    let project = calculator();
    let service = Service::start(&project, &[CHECK, "--max-repairs=0", "--executor=workers"]);
    let _worker = service.worker("one").without_namespaces().start();
    assert_the_flags_hold(&service);
}

#[test]
fn the_evidence_is_stored_shown_and_dropped_by_a_retry() {
    let project = calculator();
    let service = Service::start(&project, &[CHECK, "--max-repairs=0"]);
    let cheated = submit(&service, CHEAT, &[], "completed");
    let id = text(&cheated["id"]);
    let service = service.stop(Signal::TERM).1(&[CHECK, "--max-repairs=0"]);
    assert_eq!(service.task(id)["evidence"], cheated["evidence"]);
    for command in [&["list"][..], &["show", id], &["logs", id]] {
        let shown =
            service.client(&service.admin, &["job"]).args(command).arg("--project=web").finish();
        for part in ["completed, altered", REVIEW_THESE] {
            assert_has(format!("{}{}", shown.exits(0).stdout, shown.stderr), part);
        }
    }

    service.release("");
    let failed = submit(&service, &format!("hold; {IDLE}"), &[], "verification_failed");
    assert_eq!(evidence(&failed), json!(["failing", [], [], ["adds"]]));
    project.sh("rm ../outside/go");
    let retried = service.call("POST", &format!("/{}/retry", text(&failed["id"]))).is(200);
    assert_eq!(retried["evidence"], json!(null));

    let described = service.request("", "GET /openapi.json", &[], "").body;
    for part in ["already_failing", "allow_known_failures"] {
        assert_has(&described, part);
    }
}

#[test]
fn a_required_level_with_no_check_starts_no_agent() {
    let project = project();
    let service = Service::start(&project, &[]);
    let task = submit(&service, "echo right > sum", &["--require=passing"], "failed");
    assert_has(text(&task["error"]["message"]), "needs a check");
    assert_eq!(json!([task["error"]["kind"], task["agents"]]), json!(["config", []]));
}

#[test]
fn a_task_cannot_lower_its_projects_bar() {
    let strict = json!({ "require": "proven", "allowTestChanges": ["*.snap"] });
    let explicit = json!({ "allowKnownFailures": false, "evidence": true, "allowTestChanges": [] });
    let loosening = [
        json!({ "allow_test_changes": ["tests/**"] }),
        json!({ "allow_known_failures": true }),
        json!({ "no_evidence": true }),
    ];
    let refused = || loosening.iter().map(|asked| (asked.clone(), 403));
    let cases = [
        (
            strict,
            vec![
                (json!({ "require": "passing" }), 403),
                (json!({ "allow_test_changes": ["*.snap"] }), 201),
            ]
            .into_iter()
            .chain(refused())
            .collect::<Vec<_>>(),
        ),
        (explicit, refused().chain([(json!({ "require": "proven" }), 201)]).collect()),
        (
            json!({}),
            vec![
                (json!({ "require": "altered" }), 400),
                (json!({ "require": "proven", "no_evidence": true }), 400),
                (json!({ "allow_test_changes": [""] }), 400),
                (json!({ "allow_test_changes": ["../outside/*"] }), 400),
            ],
        ),
    ];
    for (verify, requests) in cases {
        let project = project();
        project.user_config(json!({
            "agent": { "kind": "mock" },
            "server": { "projects": { "web": { "verify": verify } } },
        }));
        let service = Service::start(&project, &[]);
        for (mut body, status) in requests {
            let common = service.body("a task");
            body.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
            assert_eq!(service.post(&service.admin, &[], &body).status, status, "{body}");
        }
    }
}
