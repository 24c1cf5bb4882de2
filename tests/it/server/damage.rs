//! A damaged row fails its own task or token, and nothing else.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::service::{Service, TASKS, project};
use crate::support::tasks::{error_of, text};
use crate::support::{CommandExt, Project, assert_has, wait_until};

const NOT_UTF8: &str = "CAST(x'ff' AS TEXT)";

fn damage(project: &Project, statement: &str) {
    let path = project.path("../home/.local/state/reckon/server/reckon.db");
    let database = rusqlite::Connection::open(path).unwrap();
    database.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
    assert_eq!(database.execute(statement, []).unwrap(), 1, "{statement}");
}

fn assert_healthy(service: &Service) {
    assert_eq!(service.health().is(200), json!({ "status": "ok" }));
}

#[test]
fn a_waiting_task_with_any_damaged_column_fails_and_the_rest_run() {
    let in_tasks = |change: &str| format!("UPDATE tasks SET {change} WHERE place");
    let damages = [
        in_tasks("state = '{'"),
        in_tasks("state = '{}'"),
        in_tasks("state = json_set(state, '$.task.attempt', 'one')"),
        in_tasks("state = json_set(state, '$.task.id', '../../x')"),
        in_tasks("state = json_set(state, '$.task.project', 'other')"),
        in_tasks(&format!("state = {NOT_UTF8}")),
        in_tasks(&format!("id = {NOT_UTF8}")),
        in_tasks(&format!("project = {NOT_UTF8}")),
        in_tasks("creator = ''"),
        in_tasks("repo = 'other'"),
        in_tasks("status = 'running'"),
        in_tasks(&format!("status = {NOT_UTF8}")),
        in_tasks("log_since = 1"),
        "UPDATE requests SET request = '{' WHERE task".to_owned(),
        "DELETE FROM requests WHERE task".to_owned(),
    ];
    let project = project();
    // With no worker, every task waits.
    let service = Service::start(&project, &["--executor=workers"]);
    let bot = service.token("--user bot --project web --service");
    let mut damaged = damages.each_ref().map(|_| service.submit(&bot, "touch made"));
    let whole = service.submit(&bot, "touch made");
    let (_, start) = service.stop(Signal::TERM);
    for (place, statement) in (1..).zip(&damages) {
        damage(&project, &format!("{statement} = {place}"));
    }

    let service = start(&[]);
    service.ends(&whole, "completed");
    damaged.sort();
    let degraded = json!({ "status": "degraded", "damaged_tasks": damaged });
    wait_until("all damage is found", || service.health().is(200) == degraded);
    let failed = service.call("GET", "?status=failed").is(200);
    assert_eq!(failed["tasks"].as_array().unwrap().len(), damages.len());
    for route in ["GET /metrics", "GET /api/me"] {
        service.request(&service.admin, route, &[], "").is(200);
    }
    for id in &damaged {
        let task = service.ends(id, "failed");
        assert_has(error_of(&task, "io"), &format!("task {id} in web is damaged"));
        assert_has(service.call("POST", &format!("/{id}/cancel")).body, "nothing to cancel");
        service.call("DELETE", &format!("/{id}")).is(204);
    }
    assert_healthy(&service);
    assert_has(
        service.stop(Signal::TERM).0.stderr,
        &format!("task {} in web is damaged", damaged[0]),
    );
}

#[test]
fn a_running_task_whose_row_is_damaged_is_stopped_and_can_be_retried() {
    let project = project();
    let service = Service::start(&project, &[]);
    let id = service.submit(&service.admin, "touch made; hold");
    service.wait_until_held(&id, 1);
    damage(&project, "UPDATE tasks SET state = '{'");

    let listed = service.call("GET", "").is(200);
    assert_eq!(listed["tasks"][0]["title"], "Touch made; hold");
    assert_has(error_of(&service.ends(&id, "failed"), "io"), "its state cannot be read");
    wait_until("its job is stopped", || project.workspaces().is_empty());
    service.release("");
    service.call("POST", &format!("/{id}/retry")).is(200);
    service.ends(&id, "completed");
    assert_healthy(&service);
}

#[test]
fn a_task_that_has_ended_keeps_what_is_not_damaged() {
    let project = project();
    let service = Service::start(&project, &[]);
    let id = service.submit(&service.admin, "echo right > sum");
    service.ends(&id, "completed");
    let before = service.events(&id);
    damage(&project, "UPDATE events SET event = '{' WHERE id = 2");
    damage(&project, &format!("UPDATE events SET event = {NOT_UTF8} WHERE id = 3"));
    damage(&project, "UPDATE requests SET request = ''");
    damage(&project, "UPDATE tasks SET status = 'queued'");

    assert_eq!(service.ends(&id, "completed")["attempt"], 1);
    let after = service.events(&id);
    assert_eq!((&after[0], &after[3..]), (&before[0], &before[3..]));
    assert_has(text(&after[1]["message"]), "its event 2 cannot be read");
    assert_has(text(&after[2]["message"]), "its event 3 cannot be read");
    assert_eq!(service.health().is(200)["damaged_tasks"], json!([id]));

    damage(&project, "UPDATE tasks SET state = ''");
    assert_has(service.call("GET", &format!("/{id}/patch")).body, "+right");
    project.sh("rm ~/.local/state/reckon/server/patches/*");
    assert_has(service.call("GET", &format!("/{id}/patch")).is(404).to_string(), "file is gone");
}

#[test]
fn a_damaged_token_is_refused_by_name_and_can_be_revoked() {
    let project = project();
    let service = Service::start(&project, &[]);
    let ann = service.token("--user ann --project web");
    let id = ann.split('_').nth(1).unwrap();
    damage(&project, &format!("UPDATE tokens SET holder = '{{' WHERE id = '{id}'"));
    let named = format!("token {id} is damaged");

    let service = service.stop(Signal::TERM).1(&[]);
    let degraded = json!({ "status": "degraded", "damaged_tokens": [id] });
    wait_until("the damage is found", || service.health().is(200) == degraded);
    assert_has(service.request(&ann, &format!("GET {TASKS}"), &[], "").is(401).to_string(), &named);
    service.request(&service.admin, "GET /api/me", &[], "").is(200);
    let listed = project.reckon(&["token", "list", "--json"]).finish();
    assert_has(&listed.exits(0).stderr, &named);
    assert_eq!(listed.json().as_array().map(Vec::<Value>::len), Some(1));
    project.reckon(&["token", "revoke", id]).finish().exits(0);
    assert_healthy(&service);
}
