//! An item goes on where it stopped, and one budget covers it all.

use std::sync::mpsc;

use rustix::process::Signal;
use serde_json::json;

use super::{
    BRANCH, FOLDER, done, model, plan, project, research, review, run, shell, shown, subjects,
    whole, write,
};
use crate::support::forge::{Forge, Mishap, TOKEN};
use crate::support::model_server::{Fault, ModelServer, Reply, Wire};
use crate::support::tasks::error_of;
use crate::support::{CommandExt, assert_has, wait_until};

/// The request at which reckon is killed is answered only when it is made again.
#[test]
fn a_kill_at_any_model_call_repeats_no_work_that_had_ended() {
    for kill_at in 0..8 {
        let (project, forge) = (project(), Forge::start(vec![]));
        let mut runs = whole();
        runs.push(vec![Reply::text("Summary.")]);
        let total = runs.concat().len();
        let mut replies = runs.concat().into_iter().enumerate().peekable();
        let ((reached, is_reached), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let mut gate = Some((reached, released));
        let model = ModelServer::with(Wire::Messages, move |_| {
            if let Some((reached, released)) =
                gate.take_if(|_| replies.peek().unwrap().0 == kill_at)
            {
                reached.send(()).unwrap();
                let _ = released.recv();
                return done();
            }
            replies.next().unwrap().1.usage(90, 0, 10)
        });
        let start = || {
            run(&project, &model).arg("--pr").args(forge.flags()).env("GITHUB_TOKEN", TOKEN).start()
        };
        let running = start();
        is_reached.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
        assert_has(start().finish().refusal(), "in use by another reckon");
        running.signal(Signal::KILL);
        running.finish();
        drop(release);

        let resumed = start().finish();
        let item = resumed.delivers(0, "completed");
        assert_eq!(resumed.told("run_started")[0]["resumed"], true, "{kill_at}");
        assert_eq!(
            json!([item["iterations"], item["usage"]["output_tokens"]]),
            json!([total, total * 10]),
            "{kill_at}"
        );
        assert_eq!(
            (subjects(&project).as_str(), forge.pulls().len()),
            ("Add a,Add b", 1),
            "{kill_at}"
        );
    }
}

#[test]
fn a_kill_during_a_check_or_the_pull_request_loses_and_doubles_nothing() {
    let (project, (release, held)) = (project(), mpsc::channel());
    let forge = Forge::start(vec![Mishap::Held(held)]);
    let model = model([whole(), vec![vec![done()], vec![done()]]].concat());
    let check = format!(
        "echo $RANDOM$RANDOM > left-by-check; until [ -e {} ]; do sleep .05; done",
        project.path("../outside/go").display()
    );
    let start = || {
        run(&project, &model)
            .args(["--pr", "--verify", &check])
            .args(forge.flags())
            .env("GITHUB_TOKEN", TOKEN)
            .start()
    };
    let running = start();
    wait_until("the check runs", || {
        !project.sh("find ../home -name left-by-check || true").is_empty()
    });
    running.signal(Signal::KILL);
    running.finish();
    project.write("../outside/go", "");

    let running = start();
    wait_until("the pull request is opened", || !forge.pulls().is_empty());
    running.signal(Signal::KILL);
    running.finish();
    drop(release);
    assert_eq!(start().finish().delivers(0, "completed")["files_changed"], json!(["a", "b"]));
    assert_eq!((subjects(&project).as_str(), forge.pulls().len()), ("Add a,Add b", 1));
}

#[test]
fn a_kill_just_after_a_commit_does_not_repeat_its_story() {
    let (project, model) = (project(), model(whole()));
    let wrapper = format!(
        "#!/bin/bash\n{} \"$@\" || exit\n[[ \"$*\" == *'update-ref -m'*[0-9a-f] ]] && kill -9 $PPID\nexit 0\n",
        project.sh("command -v git").trim()
    );
    project.write("../outside/bin/git", wrapper);
    project.sh("chmod +x ../outside/bin/git");
    let path =
        format!("{}:{}", project.path("../outside/bin").display(), std::env::var("PATH").unwrap());
    run(&project, &model).env("PATH", path).finish().exits(-9);
    assert_eq!(
        (subjects(&project), shown(&project)["stories"][0]["status"].clone()),
        ("Add a".to_owned(), json!("in_progress"))
    );
    run(&project, &model).finish().delivers(0, "completed");
    assert_eq!(subjects(&project), "Add a,Add b");
}

#[test]
fn a_cancelled_story_keeps_its_work_so_far() {
    let project = project();
    let model = model(vec![
        research(),
        plan(),
        shell("echo 1 > a; sleep 600"),
        shell("echo 2 > b"),
        review(&[]),
    ]);
    let running = run(&project, &model).start();
    wait_until("the story has begun", || {
        !project.sh("find ../home -path '*/site/a' || true").is_empty()
    });
    running.signal(Signal::INT);
    assert_eq!(running.finish().delivers(130, "cancelled")["next_phase"], "implement");
    project.sh(&format!("sed -i 's/add b/add the file b/' {FOLDER}/prd.json"));
    run(&project, &model).finish().delivers(0, "completed");
    assert_eq!(project.sh(&format!("git show {BRANCH}:a")), "1\n");
}

#[test]
fn a_stopped_item_goes_on_with_the_same_attachments() {
    let (project, model) = (project(), model(whole()));
    project.write("../outside/spec.txt", "as specified");
    let start = |flag| run(&project, &model).args(["--attach=../outside/spec.txt", flag]).finish();
    start("--max-total-tokens=300").delivers(3, "budget_exhausted");
    start("--max-total-tokens=9000").delivers(0, "completed");
    assert_has(model.requests().last().unwrap().last_user_text(), "as specified");
}

#[test]
fn one_budget_covers_every_phase_and_every_start() {
    let (project, model) = (project(), model(whole()));
    for (budget, requests) in [(100, 1), (100, 1), (500, 5)] {
        let item = run(&project, &model)
            .arg(format!("--max-total-tokens={budget}"))
            .finish()
            .delivers(3, "budget_exhausted");
        assert_eq!(
            json!([model.request_count(), item["usage"]["output_tokens"]]),
            json!([requests, requests * 10])
        );
    }
    assert_eq!(run(&project, &model).finish().delivers(0, "completed")["iterations"], 7);
}

/// The research and the plan each have a reply that breaks off after about 100,000 tokens.
fn model_that_breaks_off() -> ModelServer {
    let broken = || vec![Reply::fault(Fault::Dropped(Reply::text("word ".repeat(80_000)).into()))];
    ModelServer::scripted(Wire::Messages, [broken(), research(), broken(), plan()].concat())
}

#[test]
fn replies_that_broke_off_count_against_an_items_later_runs() {
    let cases: [&[&str]; 2] = [&[], &["research"]];
    for earlier_stops in cases {
        let project = project();
        let model = model_that_breaks_off();
        let until = |phase| {
            run(&project, &model).args(["--max-total-tokens=150000", "--until", phase]).finish()
        };
        for phase in earlier_stops {
            until(phase).delivers(0, "completed");
        }
        // The second time, the plan's run is resumed with nothing left.
        for _ in 0..2 {
            assert_eq!(until("plan").delivers(3, "budget_exhausted")["next_phase"], "plan");
            assert_eq!(model.request_count(), 3, "{earlier_stops:?}");
        }
        // Nothing was counted twice.
        let more = ["--max-total-tokens=280000", "--until", "plan"];
        run(&project, &model).args(more).finish().delivers(0, "completed");
    }
}

#[test]
fn a_file_of_the_item_that_cannot_be_written_is_an_io_failure() {
    for file in ["research.md", "plan.md", "prd.json"] {
        let project = project();
        project.sh(&format!("mkdir -p {FOLDER}/{file} {FOLDER}/prd.old.json/in-the-way"));
        let run = project.reckon(&["item", "run", "001", "--json", "--agent=mock"]).finish();
        assert_has(error_of(&run.delivers(1, "failed"), "io"), &format!("{FOLDER}/{file}: "));
    }
}

#[test]
fn an_agent_cannot_rewrite_the_items_record() {
    let project = project();
    let record = format!("{FOLDER}/item.json");
    let forged = vec![
        Reply::call("Read", json!({ "file_path": record })),
        write(&record, r#"{ "title": "forged", "phase": "done" }"#),
    ];
    run(&project, &model(vec![forged, research()]))
        .args(["--until", "research"])
        .finish()
        .delivers(0, "completed");
    assert_eq!(
        json!([shown(&project)["title"], shown(&project)["phase"]]),
        json!(["Add two files", "plan"])
    );
}

#[test]
fn a_blocked_story_stays_blocked_through_a_kill() {
    let project = project();
    let block = Reply::call(
        "mcp__reckon__update_story_status",
        json!({ "story_id": "S1", "status": "blocked", "notes": "no key" }),
    );
    let mut runs = whole();
    runs.insert(2, vec![write("half", "done"), block, done()]);
    let model = model(runs);
    let running = run(&project, &model).arg("--verify=sleep 600").start();
    wait_until("the check runs", || running.stdout_so_far().contains("check_started"));
    running.signal(Signal::KILL);
    running.finish();
    let again = run(&project, &model).finish();
    assert_eq!(again.delivers(0, "completed")["files_changed"], json!(["a", "b"]));
    assert_has(project.sh("cat ../home/.local/state/reckon/items/*/dropped.patch"), "+done");
}

#[test]
fn a_deleted_branch_comes_back_and_a_changed_check_runs_again() {
    let (project, model) =
        (project(), model([whole()[..4].to_vec(), vec![shell("touch c"), review(&[])]].concat()));
    let check = |command| {
        project.write_json(
            ".reckon/config.json",
            json!({ "verify": { "checks": [{ "name": "test", "command": command }] } }),
        )
    };
    check("true");
    run(&project, &model).args(["--until", "implement"]).finish().delivers(0, "completed");
    check("test -e c");
    project.sh(&format!("git branch -qD {BRANCH}"));
    run(&project, &model).finish().delivers(0, "completed");
    assert_eq!(subjects(&project), "Add a,Add b,Make the checks pass");
}
