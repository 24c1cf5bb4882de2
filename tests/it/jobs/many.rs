//! `job run --repos`.

use serde_json::{Value, json};

use super::{BROKEN, CHECK, FIX};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Finished, Project, assert_has};

fn with_repositories(names: &str) -> Project {
    let project = Project::cloned(BROKEN);
    project
        .sh(&format!("for name in {names}; do git clone -q --bare . ../outside/$name.git; done"));
    project
}

fn summary(run: &Finished, field: &str) -> Value {
    let last: Value = serde_json::from_str(run.stdout.lines().last().unwrap()).unwrap();
    assert_eq!(json!([last["type"], last["exit_code"]]), json!(["jobs_finished", run.code]));
    last["jobs"].as_array().unwrap().iter().map(|job| job[field].clone()).collect()
}

#[test]
fn each_repository_gets_a_job_and_one_that_fails_stops_no_other() {
    let project = with_repositories("a b c");
    project.sh("git init -q --bare ../outside/empty.git");
    project.write(
        "../list",
        "\u{feff}# ours\r\n../outside/b.git\r\n\r\n ../outside/c.git \r\n../outside/a.git",
    );
    let repos = "--repos=../outside/a.git, ../outside/empty.git,@../list,";
    let run = project.job(&[FIX]).args(CHECK).arg(repos).finish();
    assert_eq!(
        summary(run.exits(1), "status"),
        json!(["completed", "failed", "completed", "completed"])
    );
    assert_eq!(run.told("job_finished").len(), 4);
    for name in ["a", "b", "c"] {
        assert_has(
            project.sh(&format!("git -C ../outside/{name}.git branch")),
            "reckon/fix-the-sum-",
        );
    }

    let mut mock =
        project.reckon(&["job", "run", "it", "--agent=mock", "--no-push", "--verify=true"]);
    let shown =
        mock.args(["--repos", "../outside/a.git", "--repos", "../outside/empty.git"]).finish();
    let rows: Vec<_> = shown.exits(1).stdout.lines().collect();
    assert!(rows.len() == 3 && rows[0].starts_with("REPOSITORY"), "{rows:?}");
    assert_has(rows[1], "nothing was pushed; the work is in");
    assert_has(&shown.stderr, "▸ outside/a: 20% cloned");
    assert_has(&shown.stderr, "1 of 2 jobs succeeded");
    for (repos, why) in [
        ("--repos=,", "from 1 to"),
        ("--repos=../list", "write @../list"),
        ("--repos=../outside/a.git,typo", "cannot find"),
    ] {
        assert_has(project.job(&[FIX]).arg(repos).finish().refusal(), why);
    }
}

#[test]
fn they_have_one_budget_and_each_its_own_total() {
    let project = with_repositories("a b c");
    let model = ModelServer::with(Wire::Messages, |request| match request.results().len() {
        0 => Reply::call("Bash", json!({ "command": FIX })).usage(900, 0, 100),
        _ => Reply::text("Done.").usage(900, 0, 100),
    });
    let mut job =
        project.reckon(&["job", "run", "it", "--json", "--max-total-tokens=3000", "--parallel=1"]);
    job.args(CHECK).arg("--repos=../outside/a.git,../outside/b.git,../outside/c.git");
    let run = job.on(Wire::Messages, &model).finish();
    assert_eq!(
        summary(run.exits(3), "status"),
        json!(["completed", "budget_exhausted", "budget_exhausted"])
    );
    let spent = summary(&run, "usage");
    assert_eq!([0, 1, 2].map(|job| spent[job]["input_tokens"].clone()), [1800, 900, 0]);
    assert_eq!((model.request_count(), &summary(&run, "job_id")[2]), (3, &Value::Null));
}

#[test]
fn no_more_run_at_once_than_were_asked_for_and_an_interrupt_starts_no_other() {
    let project = with_repositories("a b c");
    let mut job = project.job(&["sleep 600"]);
    let running = job
        .args(["--repos=../outside/a.git,../outside/b.git,../outside/c.git", "--parallel=2"])
        .start();
    crate::support::wait_until("two run", || {
        running.stdout_so_far().matches("tool_started").count() == 2
    });
    running.signal(rustix::process::Signal::INT);
    let run = running.finish();
    assert_eq!(summary(run.exits(130), "status"), json!(["cancelled", "cancelled", "cancelled"]));
    assert_eq!(run.told("job_finished").len(), 2);
}
