//! What a job's agent cannot reach.
#![cfg(target_os = "linux")]

use serde_json::json;

use super::{BROKEN, FIX};
use crate::support::forge::TOKEN;
use crate::support::tasks::{ORIGIN, text};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, wait_until};

#[test]
fn the_agent_has_neither_the_token_nor_a_way_to_push_nor_another_jobs_files() {
    let project = Project::cloned(BROKEN);
    project.sh(&format!("git config http.extraheader 'Authorization: Bearer {TOKEN}'"));
    let other = project
        .job(&["echo right > sum; touch .git/temp; until [ -e go ]; do sleep .05; done"])
        .start();
    wait_until("the other job works", || {
        project.workspaces().iter().any(|folder| folder.join("site/.git/temp").exists())
    });
    let theirs = project.workspaces().remove(0).join("site");
    let (root, site) = (project.root.display(), theirs.display());
    let attempts = [
        "printenv GITHUB_TOKEN".to_owned(),
        "printenv COPY".to_owned(),
        format!("cat {root}/work/.git/config"),
        format!("touch {root}/work/planted"),
        format!("git push {root}/work/{ORIGIN} HEAD:refs/heads/own"),
        "touch ../bare.git/objects/planted".to_owned(),
        "echo >> ../bare.git/config".to_owned(),
        format!("cat {site}/sum"),
        format!("touch {site}/planted"),
        format!("touch {root}/tmp/planted"),
        format!(
            "for t in {root}/tmp/reckon-*; do [ $t != $TMPDIR ] && touch $t/planted && break; done"
        ),
    ];
    let script: String = attempts
        .iter()
        .map(|attempt| format!("({attempt}) >/dev/null 2>&1 && echo 'could: {attempt}'\n"))
        .collect();
    let run = project
        .job(&[&format!("{script}git log --format=%s; {FIX}")])
        .env("COPY", TOKEN)
        .arg("--pass-env=*")
        .finish();
    run.delivers(0, "completed");
    assert_eq!(run.told_of("tool_finished", "output"), json!(["start\n"]));
    std::fs::write(theirs.join("go"), "").unwrap();
    other.finish().delivers(0, "completed");
}

#[test]
fn a_clones_config_gives_checks_and_needs_trust_for_the_rest() {
    let config = json!({
        "verify": { "checks": ["grep right sum"] },
        "sandbox": { "mode": "off" },
        "forge": { "kind": "github", "url": "http://127.0.0.1:1" },
        "agent": { "env": { "FROM_THE_CLONE": "yes" } },
    });
    let project = Project::cloned(&[(".reckon/config.json", &config.to_string())]);
    let job =
        |flags: &[&str]| project.job(&["echo right $FROM_THE_CLONE > sum"]).args(flags).finish();
    let run = job(&[]);
    let delivered = run.delivers(0, "completed");
    assert_has(
        run.told_of("warning", "message").to_string(),
        "agent.env.FROM_THE_CLONE, forge.kind, forge.url, sandbox.mode",
    );
    assert_eq!(
        json!([delivered["verified"], run.told("run_started")[0]["sandbox_enforced"]]),
        json!([true, true])
    );
    assert_lacks(project.origin(&format!("show {}:sum", text(&delivered["commit"]))), "yes");
    let trusted = job(&["--trust"]).delivers(0, "completed");
    assert_eq!(project.origin(&format!("show {}:sum", text(&trusted["commit"]))), "right yes");
}

#[test]
fn a_job_needs_the_sandbox_unless_told_otherwise() {
    let project = Project::cloned(BROKEN);
    let job =
        |flags: &[&str]| project.job(&[FIX]).args(["--add-dir", "../home"]).args(flags).finish();
    assert_has(job(&[]).refusal(), "cannot be enforced");
    job(&["--sandbox=off"]).delivers(0, "completed");
}
