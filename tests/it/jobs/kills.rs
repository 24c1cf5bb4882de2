//! SIGKILL at each stage of a job, and the start after it.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{BROKEN, FIX};
use crate::support::forge::{Forge, Mishap};
use crate::support::{CommandExt, Project, assert_has, fixture, wait_until};

#[test]
fn the_next_start_keeps_the_work_removes_the_workspace_and_makes_one_pull_request() {
    for stage in ["clone", "setup", "agent", "check", "base", "push", "pushed", "pull request"] {
        let project = Project::cloned(BROKEN);
        let (release, held) = std::sync::mpsc::channel();
        let forge =
            Forge::start(Vec::from_iter((stage == "pull request").then_some(Mishap::Held(held))));
        let outside = project.path("../outside");
        let pause = format!(
            "[ -e {0}/killed ] || {{ touch {0}/here; until [ -e {0}/killed ]; do sleep .05; done; exit 1; }}",
            outside.display()
        );
        let at = |place: &str| if place == stage { pause.as_str() } else { "true" };
        project.origin_hook("upload", &format!("{}; exec \"$@\"", at("clone")));
        project.sh("git config --global uploadpack.packObjectsHook $PWD/../outside/team/app.git/hooks/upload");
        project.origin_hook("pre-receive", at("push"));
        project.origin_hook("post-receive", at("pushed"));
        let on_base = format!(
            "if grep -q wrong sum; then {}; else {}; fi",
            at("base"),
            if stage == "base" { "test -e $OUT/killed" } else { "true" }
        );
        project.user_config(json!({
            "environments": { "slow": { "setup": [at("setup")], "env": { "OUT": outside } } },
            "verify": { "checks": [at("check"), on_base], "maxRepairs": 0 },
            "sandbox": { "writable": [outside] },
        }));
        let job = || {
            let mut job = project.job(&[&format!("{FIX}; {}", at("agent"))]);
            job.args(["--name=nightly", "--environment=slow"]).args(forge.flags());
            // Or what the run on the base writes outside would stay in its private copy.
            job.without_namespaces();
            job
        };

        let running = job().start();
        wait_until(stage, || project.has("../outside/here") || !forge.pulls().is_empty());
        running.signal(Signal::KILL);
        let id = running.finish().told("job_progress")[0]["job_id"].as_str().unwrap().to_owned();
        project.write("../outside/killed", "");
        drop(release);
        assert_eq!(project.workspaces().len(), 1, "{stage}");

        let next = job().finish();
        let status = if stage == "pull request" { "no_changes" } else { "completed" };
        assert_eq!(
            next.delivers(0, status)["pr_url"],
            "https://forge.test/team/app/pull/1",
            "{stage}"
        );
        assert_has(&next.stderr, &format!("job {id} was killed"));
        assert_eq!((forge.pulls().len(), project.workspaces().len()), (1, 0), "{stage}");
        assert_eq!(project.origin("show reckon/nightly:sum"), "right");
        let kept = format!("../home/.local/state/reckon/jobs/{id}");
        let record: Value =
            serde_json::from_str(&project.read(&format!("{kept}/job.json"))).unwrap();
        assert_eq!(record["content"]["outcome"]["error"]["kind"], "interrupted", "{stage}");
        if !["clone", "setup"].contains(&stage) {
            assert_has(project.read(&format!("{kept}/changes.patch")), "+right");
        }
    }
}

#[test]
fn a_job_record_of_format_1_is_still_read() {
    let project = Project::cloned(BROKEN);
    project.write(
        "../home/.local/state/reckon/jobs/0123456789/job.json",
        std::fs::read(fixture("v1/job.json")).unwrap(),
    );
    project.write("../home/.local/state/reckon/workspaces/0123456789/left", "");
    assert_has(
        &project.job(&[FIX]).finish().exits(0).stderr,
        "job 0123456789 was killed before it changed anything",
    );
    assert_has(project.read("../home/.local/state/reckon/jobs/0123456789/job.json"), "fix the sum");
}
