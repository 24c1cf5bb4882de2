//! The limits are exact, also under racing requests.

use std::collections::BTreeSet;
use std::sync::Barrier;

use serde_json::{Value, json};

use crate::support::service::{Answer, Service, project};
use crate::support::tasks::text;
use crate::support::wait_until;

fn race(count: usize, request: impl Fn(usize) -> Answer + Sync) -> Vec<(u16, Value)> {
    let barrier = Barrier::new(count);
    let run = |number| {
        barrier.wait();
        let answer = request(number);
        (answer.status, answer.is(answer.status))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|number| scope.spawn(move || run(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn a_user_gets_only_so_many_active_tasks() {
    for limit in [1, 3] {
        let project = project();
        let service = Service::start(&project, &[&format!("--max-per-user={limit}")]);
        let tokens = [(); 2].map(|()| service.token("--user ann --project web"));
        let answers =
            race(30, |number| service.post(&tokens[number % 2], &[], &service.body("hold")));
        let made: Vec<_> = answers
            .iter()
            .filter(|(status, _)| *status == 201)
            .map(|(_, task)| &task["id"])
            .collect();
        assert_eq!(made.len(), limit);
        assert!(answers.iter().all(|(status, answer)| *status == 201
            || (*status == 409 && made.contains(&&answer["task_id"]))));

        // A retry needs room too.
        let id = text(made[0]);
        service.call("POST", &format!("/{id}/cancel")).is(200);
        service.ends(id, "cancelled");
        let retry = |number| {
            if number % 2 == 0 {
                service.call("POST", &format!("/{id}/retry"))
            } else {
                service.post(&tokens[0], &[], &service.body("hold"))
            }
        };
        assert_eq!(race(10, retry).iter().filter(|(status, _)| *status != 409).count(), 1);
    }
}

#[test]
fn a_project_runs_ten_at_once_and_the_rest_wait_their_turn() {
    let project = project();
    let service = Service::start(&project, &["--max-per-user=12"]);
    let bot = service.token("--user bot --project web --service");
    let answers = race(14, |_| service.post(&bot, &[], &service.body("hold")));
    assert!(answers.iter().all(|(status, _)| *status == 201));
    let count = |status: &str| {
        service.call("GET", &format!("?status={status}")).is(200)["tasks"].as_array().unwrap().len()
    };
    wait_until("ten run", || count("running") >= 10);
    let elsewhere = service
        .request(
            &service.admin,
            "POST /api/projects/docs/background-tasks",
            &[],
            &service.body("true").to_string(),
        )
        .is(201);
    service.request(
        &service.admin,
        &format!("GET /api/projects/docs/background-tasks/{}/events", text(&elsewhere["id"])),
        &[],
        "",
    );
    assert_eq!((count("running"), count("queued")), (10, 4));

    service.release("");
    let tasks: Vec<_> =
        answers.iter().map(|(_, task)| service.ends(text(&task["id"]), "no_changes")).collect();
    let time = |task: &Value, name: &str| task[name].as_u64().unwrap();
    let going_at = |at| {
        tasks
            .iter()
            .filter(|task| time(task, "started_at") <= at && at < time(task, "finished_at"))
            .count()
    };
    assert_eq!(tasks.iter().map(|task| going_at(time(task, "started_at"))).max(), Some(10));
}

#[test]
fn one_idempotency_key_makes_one_task() {
    let project = project();
    let service = Service::start(&project, &[]);
    let post = |token: &str, prompt| {
        service.post(token, &["Idempotency-Key: nightly-1"], &service.body(prompt))
    };
    let answers = race(20, |_| post(&service.admin, "hold"));
    assert_eq!(
        BTreeSet::from_iter(
            answers.iter().map(|(status, task)| json!([status, task["id"]]).to_string())
        )
        .len(),
        1
    );
    assert_eq!(post(&service.admin, "other").is(422)["task_id"], answers[0].1["id"]);
    assert_ne!(
        post(&service.token("--user ann --project web"), "hold").is(201)["id"],
        answers[0].1["id"]
    );
}

#[test]
fn a_task_ends_at_its_deadline() {
    let project = project();
    let service = Service::start(&project, &["--timeout=2"]);
    assert_eq!(
        service.ends(&service.submit(&service.admin, "hold"), "timed_out")["exit_code"],
        124
    );
}
