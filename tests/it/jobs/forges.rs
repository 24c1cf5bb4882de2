//! Pull requests, and where the forge's token goes.

use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{BROKEN, CHECK, FIX};
use crate::support::forge::{Forge, Mishap, TOKEN, invalid};
use crate::support::model_server::http::{Listener, Response};
use crate::support::tasks::{error_of, file_at, text};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

#[test]
fn the_pull_request_tells_the_task_the_checks_and_the_cost() {
    let (project, forge) =
        (Project::cloned(&[("test.sh", "false\n"), ("sum", "")]), Forge::start(vec![]));
    let task = "fix #12 for @team\n\n```\n<img src=x>\n```\n# Closes GH-3";
    let run = project
        .job_for(task, &["echo true > test.sh"])
        .args(["--verify", "bash test.sh | cat", "--verify=auto", "--draft"])
        .args(forge.flags())
        .finish();
    let job = run.delivers(0, "completed");
    assert_eq!(job["pr_url"], "https://forge.test/team/app/pull/1");
    let pull = &forge.pulls()[0];
    assert_eq!(
        json!([pull["head"], pull["base"], pull["draft"]]),
        json!([job["branch"], "main", true])
    );
    let body = text(&pull["body"]);
    for part in [
        "````text\nfix",
        "## Summary\n\n```text\nDone.",
        r"| `bash test.sh \| cat` | passed in",
        "| `lint` | | skipped |",
        "Review the changes to `test.sh`",
        "`rlm (scripted replies)`",
        "Cost: ",
    ] {
        assert_has(body, part);
    }
    assert_eq!(text(&pull["title"]).replace('\u{2060}', ""), "Fix #12 for @team");
    let commit = project.origin(&format!("log -1 --format=%B {}", text(&job["commit"])));
    for active in ["#12", "@team", "GH-3"] {
        assert_lacks(format!("{} {body} {commit}", pull["title"]), active);
    }
    assert_eq!(project.sh(&format!("grep -rl {TOKEN} ../home ../outside || true")), "");
}

#[test]
fn a_mock_with_no_check_says_so_everywhere() {
    let (project, forge) = (Project::cloned(&[]), Forge::start(vec![]));
    let job = project
        .job(&[])
        .env("AI_ENABLED", "false")
        .args(forge.flags())
        .finish()
        .delivers(0, "completed");
    assert_eq!(json!([job["mock"], job["verified"]]), json!([true, false]));
    assert_eq!(forge.pulls()[0]["title"], "[mock] Fix the sum");
    assert_has(project.origin("log --all --format=%s"), "[mock] Fix the sum");
    for part in ["mock result", "not verified"] {
        assert_has(text(&forge.pulls()[0]["body"]), part);
    }
}

#[test]
fn a_named_job_has_one_pull_request_at_a_time() {
    let (project, forge) = (Project::cloned(BROKEN), Forge::start(vec![]));
    let nightly =
        |command| project.job(&[command]).args(["--name", "nightly"]).args(forge.flags()).finish();
    let first = nightly("echo right 1 > sum").delivers(0, "completed");
    let again = nightly("echo right 2 > sum");
    assert_eq!(again.delivers(0, "no_changes")["pr_url"], first["pr_url"]);
    assert!(again.told("run_started").is_empty());
    assert_eq!(forge.pulls().len(), 1);

    // Closed without a merge, and with its branch left behind.
    forge.close_all();
    project.sh("echo 1 > later; git add later; git commit -qm later; git push -q origin main");
    project.origin("config receive.denyNonFastForwards true");
    nightly("echo right 3 > sum").delivers(0, "completed");
    assert_eq!(
        project.origin("diff main...reckon/nightly | grep '^[-+][^-+]'"),
        "-wrong\n+right 3"
    );
    assert_eq!(forge.pulls().len(), 1);
}

#[test]
fn rate_limits_are_waited_out_and_a_lost_answer_makes_no_second_pull_request() {
    let limited = |status| Response::json(status, json!({ "message": "slow down" }));
    let forge = Forge::start(vec![
        Mishap::Refused(limited(429).header("retry-after", 1)),
        Mishap::Refused(
            limited(403).header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", 1),
        ),
        Mishap::Refused(limited(503)),
        Mishap::AnswerLost,
    ]);
    let run = Project::cloned(BROKEN).job(&[FIX]).args(CHECK).args(forge.flags()).finish();
    assert_eq!(run.delivers(0, "completed")["pr_url"], "https://forge.test/team/app/pull/1");
    assert_eq!(run.told_of("warning", "message").to_string().matches("rate limit").count(), 2);
    assert_eq!(forge.pulls().len(), 1);
}

#[test]
fn a_forge_that_refuses_fails_the_job_and_a_retry_opens_the_pull_request() {
    let refusal = |status, message| Response::json(status, json!({ "message": message }));
    let with_errors =
        |errors| Response::json(422, json!({ "message": "Validation Failed", "errors": errors }));
    for (response, said) in [
        (refusal(403, "Resource not accessible"), "GITHUB_TOKEN may write pull requests"),
        (refusal(429, "later").header("retry-after", 7200), "after the --timeout"),
        (refusal(307, "moved").header("location", "http://127.0.0.1:1/"), "has moved"),
        (with_errors(json!([{ "field": "base", "code": "invalid" }])), "Failed: `base` is invalid"),
        (with_errors(json!(["too long"])), "Validation Failed: too long"),
        (Response::web_page(), "not that of a forge's API"),
    ] {
        let (project, forge) =
            (Project::cloned(BROKEN), Forge::start(vec![Mishap::Refused(response)]));
        let job = || project.job(&[FIX]).arg("--name=once").args(forge.flags()).finish();
        let failed = job().delivers(1, "failed");
        assert_has(error_of(&failed, "forge"), said);
        assert_has(file_at(&failed["patch"]), "+right");
        assert_eq!(failed["pushed"], true);
        assert_eq!(job().delivers(0, "completed")["commit"], failed["commit"]);
        assert_eq!(forge.pulls().len(), 1);
    }
}

#[test]
fn where_there_are_no_drafts_the_title_says_it() {
    let why = "Draft pull requests are not supported in this repository.";
    for refusal in [invalid(why), Response::json(422, json!({ "message": why }))] {
        let forge = Forge::start(vec![Mishap::Refused(refusal)]);
        let run = Project::cloned(BROKEN).job(&[FIX]).arg("--draft").args(forge.flags()).finish();
        run.delivers(0, "completed");
        assert_has(run.told_of("warning", "message").to_string(), "takes no drafts");
        let pull = &forge.pulls()[0];
        assert_eq!(json!([pull["title"], pull["draft"]]), json!(["WIP: Fix the sum", null]));
    }
}

#[test]
fn a_push_that_may_not_change_workflows_names_the_permission() {
    let project = Project::cloned(BROKEN);
    project.origin_hook(
        "pre-receive",
        "echo 'refusing to allow a GitHub App to create or update workflow `.github/workflows/ci.yml`'; exit 1",
    );
    let job = project.job(&[FIX]).finish().delivers(1, "failed");
    assert_has(error_of(&job, "git"), "needs the `workflows` permission");
    assert_has(file_at(&job["patch"]), "+right");
}

#[test]
fn git_shows_a_token_only_to_its_own_host() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let stranger = Listener::start(move |incoming| {
        log.lock().unwrap().push(incoming.headers.get("authorization").cloned());
        Response::json(404, json!({}))
    });
    let elsewhere = format!("http://{}/team/app.git", stranger.address());
    let moved = format!("{elsewhere}/info/refs?service=git-upload-pack");
    let redirecting =
        Listener::start(move |_| Response::json(301, json!({})).header("location", &moved));
    let (project, forge) = (Project::cloned(BROKEN), Forge::start(vec![]));
    let clone = |repo: &str, api: &str| {
        project.job(&[FIX]).args(["--repo", repo, "--forge=github", "--forge-url", api]).finish()
    };

    clone(&format!("{}/team/app.git", forge.url()), &forge.url()).delivers(1, "failed");
    assert_eq!(
        forge.requests()[0]["headers"]["authorization"],
        "Basic eC1hY2Nlc3MtdG9rZW46Zm9yZ2UtdG9rZW4tMDEyMzQ1Njc4OQ=="
    );
    clone(&elsewhere, &forge.url()).delivers(1, "failed");
    let own = format!("http://{}", redirecting.address());
    assert_has(
        error_of(&clone(&format!("{own}/team/app.git"), &own).delivers(1, "failed"), "git"),
        "has moved",
    );
    assert_eq!(*seen.lock().unwrap(), [None]);

    // A password in the URL becomes a header too.
    let run = clone(&elsewhere.replace("//", "//ci:url-password-0123@"), &forge.url());
    assert_eq!(seen.lock().unwrap()[1].as_deref(), Some("Basic Y2k6dXJsLXBhc3N3b3JkLTAxMjM="));
    assert_lacks(
        run.stdout + &project.sh("cat ../home/.local/state/reckon/jobs/*/*"),
        "url-password",
    );
}
