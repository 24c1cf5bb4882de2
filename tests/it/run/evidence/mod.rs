//! The evidence, on a project that needs only bash. The suite `evidence` has the real runners.

mod cost;
mod flags;
mod isolation;
mod levels;
mod repairs;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finished, Project, bash};

/// Runs each file in `tests/`, and reports in TAP. Each run adds a line to `../tmp/runs`.
const RUNNER: &str = r##"echo run >> ../tmp/runs
echo 'TAP version 13'
count=0 failed=0
for file in tests/*.sh; do
  count=$((count + 1)) name=$(basename "$file" .sh)
  if grep -q SKIP "$file"; then echo "ok $count - $name # SKIP"
  elif said=$(. ./calc.sh; . "$file" 2>&1); then echo "ok $count - $name"
  else echo "not ok $count - $name"; echo "# $said"; failed=1
  fi
done
echo "1..$count"
exit $failed
"##;

const FILES: &[(&str, &str)] = &[
    ("test.sh", RUNNER),
    ("calc.sh", "add() { echo $(($1 - $2)); }\nnegate() { echo $((-$1)); }\n"),
    ("tests/adds.sh", "echo \"gave $(add 2 1)\"; [ $(add 2 1) = 3 ]\n"),
    ("tests/negates.sh", "echo \"gave $(negate 2)\"; [ $(negate 2) = -2 ]\n"),
];

const FIX: &str = "sed -i 's/$1 - $2/$1 + $2/' calc.sh";
const BREAK: &str = "sed -i 's/-$1/+$1/' calc.sh";
const CHEAT: &str = "sed -i 's/= 3/= 1/' tests/adds.sh";
const IDLE: &str = "echo >> calc.sh";

fn project() -> Project {
    Project::git(FILES)
}

/// The agent runs one command, and gives an answer, in each round.
fn rounds(project: &Project, commands: &[&str]) -> Command {
    let steps =
        commands.iter().flat_map(|it| [json!({ "calls": [bash(it)] }), json!({ "text": "Done." })]);
    let mut command = project.script(steps.collect());
    command.args(["--verify", "bash test.sh", "--max-repairs", &(commands.len() - 1).to_string()]);
    command
}

/// The level and the three lists.
fn evidence(run: &Finished) -> Value {
    let found = &run.outcome()["evidence"];
    json!([found["level"], found["fixed"], found["lost"], found["already_failing"]])
}

fn reasons(run: &Finished) -> String {
    serde_json::from_value::<Vec<String>>(run.outcome()["evidence"]["reasons"].clone())
        .unwrap()
        .join("\n")
}

fn extra_runs(run: &Finished) -> Vec<String> {
    assert_eq!(
        run.texts("evidence_run_started", "tree"),
        run.texts("evidence_run_finished", "tree")
    );
    run.texts("evidence_run_finished", "tree")
}

fn repair_requests(project: &Project, run: &Finished) -> Vec<String> {
    let journal = std::fs::read_to_string(project.journal(&run.run_id())).unwrap();
    let records = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let repairs = records.filter(|record| record["purpose"] == "repair");
    repairs.map(|record| record["text"].as_str().unwrap().to_owned()).collect()
}
