//! The server's routes, and the JSON of the commands that go with a server.

use serde_json::Value;

use super::facts::{Facts, Writer, as_list};
use crate::support::service::{Service, project};
use crate::support::tasks::{ORIGIN, text};
use crate::support::{CommandExt, assert_has};

fn add_route(facts: &mut Facts, route: &str, operation: &Value, document: &Value) {
    facts.add(route, format!("operation {}", operation["operationId"]));
    for parameter in as_list(&operation["parameters"]) {
        let path = format!("{route} {} {}", text(&parameter["in"]), text(&parameter["name"]));
        facts.add_schema(&path, &parameter["schema"], document, Writer::User);
        if parameter["required"] != true {
            facts.add(&path, "optional");
        }
    }
    let body = &operation["requestBody"]["content"]["application/json"]["schema"];
    facts.add_schema(&format!("{route} body"), body, document, Writer::User);

    for (status, response) in operation["responses"].as_object().unwrap() {
        facts.add(route, format!("answers {status}"));
        // Every route has the same errors, so they are listed once.
        let is_success = status.starts_with('2');
        let path = if is_success { format!("{route} {status}") } else { "error".to_owned() };
        for (media_type, content) in response["content"].as_object().into_iter().flatten() {
            facts.add(&path, media_type);
            facts.add_schema(&path, &content["schema"], document, Writer::Reckon);
        }
    }
}

#[test]
fn every_route_keeps_its_parameters_and_answers() {
    let project = project();
    let service = Service::start(&project, &[]);
    let document = service.request("", "GET /openapi.json", &[], "").is(200);
    let mut facts = Facts::default();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("{} {path}", method.to_uppercase());
            add_route(&mut facts, &route, operation, &document);
        }
    }
    facts.assert_keeps("routes.txt");
}

#[test]
fn the_documents_of_serve_token_and_job_keep_their_fields() {
    let project = project();
    let service = Service::start(&project, &[]);
    // Also pins RECKON_SERVER and RECKON_TOKEN, which `client` sets, and RECKON_PROJECT.
    let run = |args: &[&str]| {
        service.client(&service.admin, args).arg("--json").env("RECKON_PROJECT", "web").finish()
    };
    let document = |args: &[&str]| run(args).exits(0).json();
    let mut facts = Facts::default();
    facts.add_value("serve", &serde_json::from_str(&service.running.stdout_so_far()).unwrap());

    let token = document(&["token", "create", "--user=ann", "--project=web"]);
    facts.add_value("token create", &token);
    facts.add_value("token list", &document(&["token", "list"]));
    facts.add_value("token revoke", &document(&["token", "revoke", text(&token["id"])]));

    let origin = project.path(ORIGIN);
    let task = document(&["job", "submit", "hold; touch a", "--repo", origin.to_str().unwrap()]);
    let id = text(&task["id"]);
    service.wait_until_held(id, 1);
    let cancelled = document(&["job", "cancel", id]);
    service.ends(id, "cancelled");
    service.release("");
    let retried = document(&["job", "retry", id]);
    service.ends(id, "completed");
    // The types in a task that has not ended depend on how far it has come, so only names count.
    for (command, task) in [("submit", &task), ("cancel", &cancelled), ("retry", &retried)] {
        for field in task.as_object().unwrap().keys() {
            facts.add(&format!("job {command}.{field}"), "always there");
        }
    }
    facts.add_value("job show", &document(&["job", "show", id]));
    facts.add_value("job list", &document(&["job", "list"]));
    facts.add_value("job show of no task", &run(&["job", "show", "abc"]).exits(2).json());
    assert_has(&run(&["job", "logs", id]).exits(0).stdout, r#""type":"job_finished""#);
    facts.assert_keeps("server-documents.txt");
}
