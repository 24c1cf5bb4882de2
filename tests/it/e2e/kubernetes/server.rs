//! The chart's server, through its own client.

use serde_json::{Value, json};

use super::cluster::Namespace;
use crate::e2e::free_port;
use crate::support::tasks::{ORIGIN, error_of, text};
use crate::support::{CommandExt, assert_has};

#[test]
#[ignore = "needs a cluster: scripts/e2e kubernetes"]
fn tasks_run_in_their_projects_namespace_across_a_restart_of_the_server() {
    let port = free_port();
    let server = json!({ "enabled": true, "port": port, "args": ["--json", "--allow-local-repos", "--max-per-user=9"] });
    let web = json!({ "namespace": "team", "verify": { "checks": ["grep right sum"] } });
    let space = Namespace::installed(
        "team",
        json!({ "server": server, "config": { "kubernetes": { "keepSeconds": 1 }, "server": { "projects": { "web": web } } } }),
    );
    let greeting = || {
        let log = || space.kubectl(&format!("logs {}", space.pod_of("server")));
        space.wait_until("the server listens", || log().contains("listening"));
        log().lines().find_map(|line| serde_json::from_str::<Value>(line).ok()).unwrap()
    };
    let token = greeting()["admin_token"].as_str().unwrap().to_owned();
    let job = |args: &[&str]| {
        let mut client = space.project.reckon(&[&["job"], args].concat());
        client
            .env("RECKON_SERVER", format!("http://127.0.0.1:{port}"))
            .env("RECKON_TOKEN", &token)
            .env("RECKON_PROJECT", "web")
            .finish()
    };
    let [id, cancelled, deleted, stopped] = [(); 4].map(|()| {
        let prompt = "echo right > sum; seq 50; hold 1; seq 51 100; hold 2";
        let id = job(&["submit", "--repo", ORIGIN, prompt]).exits(0).stdout.trim().to_owned();
        space.wait_until("the log is live", || {
            let log = job(&["logs", &id, "--json"]).stdout;
            crate::support::assert_lacks(&log, "job_finished");
            log.contains(r#""message":"held""#)
        });
        id
    });
    job(&["cancel", &cancelled]).exits(0);
    job(&["logs", "-f", &cancelled, "--json"]).delivers(143, "cancelled");
    assert_has(&job(&["show", &cancelled, "--patch"]).exits(0).stdout, "+right");

    space.kill("server");
    space.release("1");
    space.kubectl(&format!("delete ags/task-{deleted}-1"));
    space.kubectl(&format!(
        r#"patch ags/task-{stopped}-1 --type=merge --patch={{"spec":{{"cancel":true}}}}"#
    ));
    assert_eq!(greeting()["admin_token"], Value::Null);
    for (id, why) in [(&deleted, "was deleted"), (&stopped, "cancelled on the cluster")] {
        assert_has(
            error_of(&job(&["logs", "-f", id, "--json"]).delivers(1, "failed"), "interrupted"),
            why,
        );
    }
    space.release("2");
    let log = job(&["logs", "-f", &id, "--json"]);
    assert_eq!(log.delivers(0, "completed")["verified"], true);
    let lines = log.told_of("output", "message");
    let numbers = lines.as_array().unwrap().iter().filter_map(|line| line.as_str()?.parse().ok());
    assert_eq!(numbers.collect::<Vec<u32>>(), Vec::from_iter(1..=100));
    assert_eq!(job(&["show", &id, "--json"]).json()["attempt"], 1);
    assert_has(space.project.origin("branch"), &id);

    job(&["retry", &cancelled]).exits(0);
    job(&["logs", "-f", &cancelled]).exits(0);
    let large = "echo right > sum; seq 300000 > large; touch $(seq 150)";
    let ended = job(&["submit", "--repo", ORIGIN, large, "-f", "--json"]).delivers(0, "completed");
    assert_eq!(ended["files_changed"].as_array().unwrap().len(), 152);
    assert_has(job(&["show", text(&ended["job_id"]), "--patch"]).refusal(), "too large");
    space.wait_until("the server has removed its sessions", || space.list("ags").is_empty());
    let elsewhere = job(&["submit", "--project=other", "--repo", ORIGIN, "true", "-f"]);
    assert_has(&elsewhere.exits(1).stderr, "no session can be made in the namespace other");
}
