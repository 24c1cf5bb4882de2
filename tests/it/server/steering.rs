//! Steering a server's task.

use serde_json::json;

use crate::support::service::{Service, TASKS, project};
use crate::support::{CommandExt, assert_has};

/// The agent runs all that it has been told as one script.
fn steered_task_does_as_it_is_told(service: &Service, settle: impl Fn()) {
    let id = service.submit(&service.admin, "touch first; hold");
    service.wait_until_held(&id, 1);
    let sent = service.client(&service.admin, &["job", "steer", &id, "touch second"]).finish();
    assert_has(&sent.exits(0).stdout, "gets the message");
    settle();
    service.release("");
    let task = service.ends(&id, "completed");
    assert_eq!(task["files_changed"], json!(["first", "second"]));
    assert_eq!(
        json!([task["steering"][0]["message"], task["steering"][0]["heard"]]),
        json!(["touch second", true])
    );
    assert!(service.events(&id).iter().any(|event| event["type"] == "steered"));
    assert_has(
        &service.client(&service.admin, &["job", "steer", &id, "more"]).finish().exits(2).stderr,
        "has finished",
    );
}

#[test]
fn a_message_reaches_a_job_on_the_server() {
    let project = project();
    steered_task_does_as_it_is_told(&Service::start(&project, &[]), || {});
}

#[test]
#[cfg(feature = "grpc")]
fn a_message_reaches_a_job_on_a_worker() {
    let project = project();
    let service = Service::start(&project, &["--executor=workers"]);
    let _worker = service.worker("one").start();
    // Nothing shows that it has arrived before the agent's next step.
    steered_task_does_as_it_is_told(&service, || {
        std::thread::sleep(std::time::Duration::from_secs(3))
    });
}

#[test]
#[cfg(feature = "grpc")]
fn only_its_creator_steers_a_task_and_a_message_waits_with_it() {
    let project = project();
    let service = Service::start(&project, &["--executor=workers"]);
    let [ann, bob] =
        ["ann", "bob"].map(|user| service.token(&format!("--user {user} --project web")));
    let id = service.submit(&ann, "touch first");
    for (token, body, status) in [
        (&bob, json!({ "message": "x" }), 403),
        (&ann, json!({ "message": " " }), 400),
        (&ann, json!({ "text": "x" }), 400),
        (&ann, json!({ "message": "touch second" }), 200),
    ] {
        service
            .request(token, &format!("POST {TASKS}/{id}/steer"), &[], &body.to_string())
            .is(status);
    }
    service.call("POST", &format!("/{id}/cancel")).is(200);
    assert_eq!(service.ends(&id, "cancelled")["steering"][0]["heard"], false);
    service.call("POST", &format!("/{id}/retry")).is(200);
    let _worker = service.worker("one").start();
    assert_eq!(service.ends(&id, "completed")["files_changed"], json!(["first", "second"]));
}
