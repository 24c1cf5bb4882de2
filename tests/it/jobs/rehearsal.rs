//! What could not be published is not paid for, and an outage is no refusal.

use serde_json::json;

use super::{BROKEN, FIX, assert_nothing_pushed};
use crate::items;
use crate::support::forge::{Forge, TOKEN};
use crate::support::model_server::http::{Listener, Response};
use crate::support::tasks::error_of;
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks};

const OVER_SSH: &str = "--repo=git@git.test:team/app.git";

/// Checks that no agent ran, and returns the error's message.
#[track_caller]
pub fn refused_early(run: &Finished, kind: &str) -> String {
    let error = error_of(&run.delivers(1, "failed"), kind).to_owned();
    assert!(run.told("run_started").is_empty(), "{error}");
    error
}

/// Puts a script in the place of ssh, which runs `gate` and then git's `$command` in `outside/`.
fn ssh_to_origin(project: &Project, gate: &str) {
    let outside = project.path("../outside");
    let script = format!("cd {outside:?}; command=${{!#}}\n{gate}\neval \"$command\"");
    project.write("../outside/ssh", script);
    project.sh(&format!(
        "git config --global core.sshCommand 'bash {}/ssh'; git config --global ssh.variant simple",
        outside.display()
    ));
}

#[test]
fn a_token_that_cannot_open_a_pull_request_fails_the_job_before_its_agent() {
    let (project, forge) = (Project::cloned(BROKEN), Forge::start(vec![]));
    ssh_to_origin(&project, "");
    forge.make_read_only();
    for (token, flag, said) in [
        ("wrong-token-0123456789", "--draft", "Bad credentials; check GITHUB_TOKEN"),
        (TOKEN, "--draft", "GITHUB_TOKEN may write pull requests"),
        (TOKEN, "--name=nightly", "GITHUB_TOKEN may write pull requests"),
        (TOKEN, "--phased", "GITHUB_TOKEN may write pull requests"),
    ] {
        let mut job = project.job(&[FIX]);
        job.args([OVER_SSH, flag]).args(forge.flags()).env("GITHUB_TOKEN", token);
        assert_has(refused_early(&job.finish(), "forge"), said);
    }
    project.job(&[FIX]).arg("--no-push").args(forge.flags()).finish().delivers(0, "completed");
    assert_nothing_pushed(&project);
}

#[test]
fn a_key_that_may_only_read_fails_the_job_before_its_agent() {
    let project = Project::cloned(BROKEN);
    ssh_to_origin(
        &project,
        "[[ $command == *receive-pack* ]] && echo 'a read-only key' >&2 && exit 1",
    );
    let error = refused_early(&project.job(&[FIX]).arg(OVER_SSH).finish(), "git");
    assert_has(&error, "a read-only key");
    assert_has(&error, "such as an ssh key, may write there");
}

#[test]
fn an_item_is_refused_early_only_if_it_is_to_be_published() {
    let (project, forge) = (items::project(), Forge::start(vec![]));
    forge.make_read_only();
    let model = items::model(vec![items::research()]);
    let start = |flags: &[&str]| {
        let mut run = items::run(&project, &model);
        run.args(flags).args(forge.flags()).env("GITHUB_TOKEN", TOKEN).finish()
    };
    let refused = start(&["--pr"]);
    assert_has(refused_early(&refused, "forge"), "may write pull requests");
    assert_eq!(refused.told_of("item_finished", "next_phase"), json!(["research"]));
    assert_eq!(model.request_count(), 0);
    start(&["--until=research"]).delivers(0, "completed");
}

#[cfg(feature = "server")]
#[test]
fn a_servers_task_is_refused_early_too() {
    use crate::support::service::{Service, project};

    let (project, forge) = (project(), Forge::start(vec![]));
    forge.make_read_only();
    let flags = forge.flags();
    let service = Service::start(&project, &[&flags[0], &flags[1]]);
    let id = service.submit(&service.admin, FIX);
    assert_has(service.ends(&id, "failed")["error"].to_string(), "no agent was run");
    assert!(service.events(&id).iter().all(|event| event["type"] != "run_started"));
}

#[test]
fn a_forge_that_is_down_at_the_start_does_not_fail_the_job() {
    // A look for the pull request and the rehearsal each make four attempts.
    for (requests, flag, warnings) in [(2, "--draft", 0), (8, "--name=nightly", 1)] {
        let (project, forge) = (Project::cloned(BROKEN), Forge::start(vec![]));
        forge.go_down_for(requests);
        let run = project.job(&[FIX]).arg(flag).args(forge.flags()).finish();
        assert_eq!(run.delivers(0, "completed")["pr_url"], "https://forge.test/team/app/pull/1");
        let said = run.told_of("warning", "message").to_string();
        assert_eq!(said.matches("publishing may fail").count(), warnings, "{said}");
    }
}

#[test]
fn a_named_job_does_not_replace_a_branch_whose_pull_request_it_cannot_see() {
    let (project, forge) = (Project::cloned(BROKEN), Forge::start(vec![]));
    let nightly = || project.job(&[FIX]).arg("--name=nightly").args(forge.flags()).finish();
    nightly().delivers(0, "completed");
    forge.go_down_for(4);
    assert_has(refused_early(&nightly(), "forge"), "503");
}

#[test]
fn a_remote_that_is_down_at_the_start_does_not_fail_the_job() {
    // The clone fails once, and then each of the rehearsal's pushes.
    let gate = "echo >>calls; case $(wc -l <calls) in 1 | 4 | 5 | 6)
        echo 'ssh: connect to host git.test port 22: Connection refused' >&2; exit 255; esac";
    let project = Project::cloned(BROKEN);
    ssh_to_origin(&project, gate);
    let run = project.job(&[FIX]).arg(OVER_SSH).finish();
    assert_eq!(run.delivers(0, "completed")["pushed"], true);
    assert_has(run.told_of("warning", "message").to_string(), "may fail: cannot push to");
}

#[test]
fn a_git_that_is_too_old_is_blamed_and_the_token_is_not() {
    let project = Project::cloned(BROKEN);
    let wants_login =
        Listener::start(|_| Response::json(401, json!({})).header("www-authenticate", "Basic"));
    let repo = format!("--repo=http://{}/team/app.git", wants_login.address());
    let git = project.sh("command -v git");
    let path =
        format!("{}:{}", project.path("../outside").display(), std::env::var("PATH").unwrap());
    for (version, level, said, not_said) in [
        ("2.30.2", "warning", "install git 2.38.0 or later", "token was refused"),
        ("2.37.3", "warning", "token was refused", "too old"),
        ("2.38.0", "ok", "token was refused", "too old"),
    ] {
        let script = format!(
            "#!/bin/bash\n[ \"${{!#}}\" = --version ] && exec echo git version {version}\nexec {} \"$@\"",
            git.trim()
        );
        project.write("../outside/git", script);
        project.sh("chmod +x ../outside/git");
        let job = project.job(&[FIX]).args([&repo, "--forge=github"]).env("PATH", &path).finish();
        assert_has(refused_early(&job, "git"), said);
        assert_lacks(job.stdout, not_said);

        let doctor =
            project.reckon(&["doctor", "--json", "--agent=mock"]).env("PATH", &path).finish();
        let finding = &doctor.exits(0).json()["findings"][1];
        assert_eq!(json!([finding["name"], finding["level"]]), json!(["git", level]));
    }
}
