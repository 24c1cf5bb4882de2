//! How tries are asked for, and where they are refused.

use reckon::{AgentConfig, Run, Status};

use super::*;

#[test]
fn what_cannot_work_is_refused_before_anything_starts() {
    let project = project();
    let run = ["run", "the task", "--verify=true"];
    for (command, flags, why) in [
        (&run[..], &["--try=mock", "--try=clade"][..], "claude"),
        (&run, &["--try=rlm:"], "has no model"),
        (&run, &["--try=mock", "--agent=codex"], "--agent chooses one agent"),
        (&run, &["--try=mock", "--model=m"], "--model chooses one agent"),
        (&run, &["--try=mock", "--no-evidence"], "--no-evidence switches off"),
        (&run, &["--try=codex", "--effort=low"], "--effort is for a try of the kind `rlm`"),
        (&run, &["--try=mock", "--try=rlm:gone.json", "--provider=script"], "try 2: "),
        (&run, &["--try=rlm:claude-haiku-5-5", "--try=rlm"], "no API key"),
        (&run, &["--try=mock"; 21], "at most 20"),
        (&["run", "the task"], &["--try=mock"], "--try needs a check"),
        (&["resume", "--last"], &["--try=mock"], "takes no --try"),
        (&["item", "run"], &["--try=mock"], "takes no --try"),
        (&["job", "run"], &["--try=mock", "--repo=.", "the task"], "takes no --try"),
        (&["verify"], &["--try=mock"], "takes no --try"),
    ] {
        assert_has(project.reckon(command).args(flags).finish().refusal(), why);
    }
    let mut inside = project.reckon(&run);
    let inside = inside.arg("--try=mock").env("RECKON_HOME", project.path("state"));
    assert_has(inside.finish().refusal(), "set RECKON_HOME to a folder outside it");
    assert!(!project.has("../home/.local/state/reckon/runs"));
}

#[test]
fn a_dry_run_and_the_doctor_show_the_tries_and_their_obstacles() {
    let project = project();
    let args = [
        "run",
        "the task",
        "--verify=true",
        "--dry-run",
        "--try=mock",
        "--try=rlm:claude-haiku-5-5",
    ];
    let plan = project.reckon(&args).arg("--json").finish().json();
    assert_eq!(
        json!([plan["tries"], plan["require"]]),
        json!([["mock", "rlm:claude-haiku-5-5"], "passing"])
    );
    let shown = project.reckon(&args).finish();
    assert_has(&shown.exits(0).stdout, "try 2");
    assert_has(&shown.stderr, "try 2 (rlm:claude-haiku-5-5) cannot start");
    let doctor = project.reckon(&["doctor", "--verify=true"]).args(&args[4..]).finish();
    assert_has(&doctor.exits(0).stdout, "try 2 (rlm:claude-haiku-5-5) cannot start");
}

#[test]
fn a_configs_tries_need_trust_and_give_way_aloud() {
    let project = project();
    let fixer = json!({
        "kind": "process", "command": "bash", "args": ["-c", FIX], "env": { "A_TOKEN": "hunter2hunter2" },
    });
    project.write_json(".reckon/config.json", json!({ "tries": ["mock", fixer] }));
    let run = ["run", "the task", "--json", "--verify=bash test.sh", "--max-repairs=0"];
    assert_has(project.reckon(&run).finish().refusal(), "sets tries, which needs your trust");
    project.reckon(&["trust"]).finish().exits(0);

    let alone = project.reckon(&run).arg("--agent=mock").finish();
    assert_has(alone.exits(4).warnings(), "`tries` are not used, as --agent chooses");
    assert_eq!(
        of_tries(project.reckon(&run).finish().exits(0), "agent"),
        json!(["mock", "process"])
    );
    assert_lacks(project.reckon(&["config", "show"]).finish().stdout, "hunter2");
    assert_eq!(
        project.sh("grep -l hunter2 ../home/.local/state/reckon/runs/*/journal.jsonl || true"),
        ""
    );
}

#[test]
fn a_job_says_that_it_does_not_use_the_configs_tries() {
    let project = project();
    project.user_config(json!({ "tries": ["codex"], "agent": { "kind": "mock" } }));
    project.sh("git clone -q --bare . ../outside/remote.git");
    let mut job = project.reckon(&["job", "run", "the task", "--json", "--forge=none", "--repo"]);
    let job = job.arg(project.path("../outside/remote.git")).finish();
    assert_has(&job.exits(0).stdout, "only a plain run takes tries");
}

#[tokio::test]
async fn the_library_tries_the_builders_agent_first() {
    let project = project();
    let agent = |command: &str| -> AgentConfig {
        let config = json!({ "kind": "process", "command": "bash", "args": ["-c", command] });
        serde_json::from_value(config).unwrap()
    };
    let run = Run::builder(agent(MISS), "the task")
        .then_try(agent(FIX))
        .cwd(project.path(""))
        .environment(project.variables())
        .verify("bash test.sh");
    let outcome = run.start().await.unwrap().wait().await;
    let statuses: Vec<_> = outcome.tries.iter().map(|one| one.status).collect();
    assert_eq!(statuses, [Status::VerificationFailed, Status::Completed]);
    assert!(outcome.verified && !project.has("stray"));
}
