//! Each way for a session to end without a pull request.

use serde_json::json;

use super::cluster::{Namespace, OWNED};
use crate::support::assert_has;
use crate::support::tasks::{error_of, text};

const WORK: &str = "echo right > sum; hold";
const CANCEL: &str = r#"--type=merge --patch={"spec":{"cancel":true}}"#;

#[test]
#[ignore = "needs a cluster: scripts/e2e kubernetes"]
fn the_patch_is_kept_or_its_loss_is_told() {
    let space = Namespace::installed("patches", json!({}));
    let (batch, large) = (json!({ "mode": "batch" }), "seq 300000 > large");
    space.start("batch", "echo right > sum", batch.clone());
    space.start("latin", r"printf 'caf\xe9\n' > sum", batch.clone());
    space.start("large-batch", large, batch);
    space.start(
        "unverified",
        "echo worse > sum",
        json!({ "checks": [{ "command": "grep -c right sum" }], "maxRepairs": 0 }),
    );

    assert_has(space.patch_of(&space.ends("batch", "Completed")), "+right");
    let latin = space.get(&format!("configmap/{}", text(&space.ends("latin", "Completed")["job"])));
    assert!(latin["binaryData"]["patch"].is_string());
    assert_has(error_of(&space.ends("large-batch", "Failed"), "io"), "too large");
    let failed = space.ends("unverified", "Failed");
    assert_eq!(
        json!([failed["outcome"], failed["checks"][0]["passed"], failed["verified"]]),
        json!(["verification_failed", false, false])
    );
    assert_has(space.patch_of(&failed), "+worse");
    assert_eq!(space.project.origin("branch --list 'reckon/*'"), "");

    let name = ["long"; 50].join(".");
    space.start(&name, large, json!({}));
    let pushed = space.ends(&name, "Completed");
    assert_has(text(&pushed["patch"]["lost"]), "too large");
    assert_eq!(
        space.project.origin(&format!("rev-parse {}", text(&pushed["branch"]))),
        pushed["commit"]
    );
}

#[test]
#[ignore = "needs a cluster: scripts/e2e kubernetes"]
fn a_running_session_is_cancelled_evicted_killed_deleted_or_too_late() {
    let space = Namespace::installed("stops", json!({}));
    let names = ["cancelled", "evicted", "killed", "deleted", "orphaned"];
    names.iter().for_each(|name| space.start(name, WORK, json!({})));
    let [_, evicted, killed, deleted, orphaned] = names.map(|name| space.held(name));
    space.start("late", WORK, json!({ "timeoutSeconds": 40 }));
    space.kubectl(&format!("patch ags/cancelled {CANCEL}"));
    space.kubectl(&format!("delete pod {}", text(&evicted["pod"])));
    space.project.sh(&format!("kill -KILL {}", space.pid_of(text(&killed["pod"]))));
    space.kubectl("delete ags/deleted");
    space.kubectl(&format!("delete job {}", text(&orphaned["job"])));

    for (name, phase, kind, why) in [
        ("cancelled", "Cancelled", "cancelled", "on request"),
        ("evicted", "Failed", "interrupted", "evicted or deleted"),
        ("late", "Timeout", "timeout", "limit of 40s"),
    ] {
        let status = space.ends(name, phase);
        assert_has(error_of(&status, kind), why);
        assert_has(space.patch_of(&status), "+right");
    }
    assert_has(error_of(&space.ends("killed", "Failed"), "interrupted"), "code 137");
    assert_has(error_of(&space.ends("orphaned", "Failed"), "interrupted"), "deleted");
    space.wait_until("the deleted session owns nothing", || {
        space.list(&format!("{OWNED} --selector=reckon.dev/session=deleted")).is_empty()
    });
    assert!(!crate::support::is_alive(&space.pid_of(text(&deleted["pod"]))));
    assert_eq!(space.list("jobs").len(), 4, "no Job is made twice");
    assert_eq!(space.project.origin("branch --list 'reckon/*'"), "");
}

#[test]
#[ignore = "needs a cluster: scripts/e2e kubernetes"]
fn a_pod_that_cannot_work_gives_its_cause() {
    let images = ["missing", "slow", "hungry", "evicted"]
        .map(|name| (name.to_owned(), json!({ "image": name })));
    let space = Namespace::installed(
        "faults",
        json!({ "config": { "environments": serde_json::Map::from_iter(images) } }),
    );
    let cases = [
        ("missing", 3600, "Failed", "the image missing cannot be pulled"),
        ("hungry", 3600, "Failed", "out of memory (OOMKilled); raise its limit of 4Gi"),
        ("evicted", 3600, "Failed", "evicted: The node was low on disk."),
        ("hungri", 3600, "Failed", "no environment `hungri`; did you mean"),
        ("slow", 20, "Timeout", "limit of 20s"),
    ];
    for (name, seconds, ..) in cases {
        space.start(name, "true", json!({ "environment": name, "timeoutSeconds": seconds }));
    }
    space.start("waiting", "true", json!({ "environment": "slow" }));
    space.start(
        "script",
        "true",
        json!({ "agent": { "aiProvider": "script", "model": "/etc/passwd" } }),
    );
    space.start("keyless", "true", json!({ "agent": { "kind": "rlm" } }));
    let others = [
        ("script", 0, "Failed", "provider `script`"),
        ("keyless", 0, "Failed", "ANTHROPIC_API_KEY"),
    ];
    for (name, _, phase, why) in cases.into_iter().chain(others) {
        assert_has(text(&space.ends(name, phase)["error"]["message"]), why);
    }

    let waiting =
        space.status_when("waiting", |now| now["message"].to_string().contains("i/o timeout"));
    assert_eq!(waiting["phase"], "Creating");
    space.kubectl(&format!("patch ags/waiting {CANCEL}"));
    space.ends("waiting", "Cancelled");
    space.kubectl("delete secret reckon-keys");
    space.start("secretless", "true", json!({}));
    assert_has(
        error_of(&space.ends("secretless", "Failed"), "config"),
        "\"reckon-keys\" not found",
    );
    space.wait_until("no Pod is left waiting", || {
        space.list("pods --field-selector=status.phase=Pending").is_empty()
    });
}

#[test]
#[ignore = "needs a cluster: scripts/e2e kubernetes"]
fn a_session_waits_for_its_quota_and_expires() {
    let space =
        Namespace::installed("expiry", json!({ "config": { "kubernetes": { "keepSeconds": 1 } } }));
    space.kubectl("create quota none --hard=count/jobs.batch=0");
    space.start("brief", "echo right > sum", json!({}));
    assert_eq!(
        space.status_when("brief", |now| now["message"].to_string().contains("quota"))["phase"],
        "Pending"
    );
    space.kubectl("create quota some --hard=limits.cpu=100");
    space.kubectl("delete quota none");
    let refused = space
        .status_when("brief", |now| now["message"].to_string().contains("must specify limits.cpu"));
    assert_eq!(refused["phase"], "Creating");
    space.kubectl("delete quota some");
    space.wait_until("it is gone", || {
        space.list("ags").is_empty()
            && space.list(&format!("{OWNED} --selector=reckon.dev/session")).is_empty()
    });
    assert_has(space.project.origin("branch"), "reckon/");
}

#[test]
#[ignore = "needs a cluster: scripts/e2e kubernetes"]
fn an_unreadable_session_and_a_closed_namespace_stop_no_other() {
    let closed = Namespace::new("closed", "restricted");
    let space = Namespace::installed("mixed", json!({ "namespaces": ["closed", "mixed"] }));
    closed.kubectl("delete rolebinding reckon-operator");
    space.start("odd", "true", json!({}));
    space.ends("odd", "Completed");
    space.kubectl(r#"patch ags/odd --subresource=status --type=merge --patch={"status":{"tokens":3960.0000000000005}}"#);
    space.kill("operator");
    space.start("plain", "true", json!({}));
    space.ends("plain", "Completed");
    let log = space.kubectl(&format!("logs {}", space.pod_of("operator")));
    assert_has(&log, "closed: ");
    assert_has(&log, "mixed/odd cannot be read");
}
