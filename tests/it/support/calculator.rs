//! A project with one bug, whose tests need only bash, for the evidence of items, jobs and tasks.

use serde_json::{Value, json};

/// Runs each file in `tests/`, and reports in TAP.
const RUNNER: &str = r##"echo 'TAP version 13'
count=0 failed=0
for file in tests/*.sh; do
  count=$((count + 1)) name=$(basename "$file" .sh)
  if (. ./calc.sh; . "$file"); then echo "ok $count - $name"
  else echo "not ok $count - $name"; failed=1
  fi
done
echo "1..$count"
exit $failed
"##;

pub const FILES: &[(&str, &str)] = &[
    ("test.sh", RUNNER),
    ("calc.sh", "add() { echo $(($1 - $2)); }\nnegate() { echo $((-$1)); }\n"),
    ("tests/adds.sh", "[ $(add 2 1) = 3 ]\n"),
    ("tests/negates.sh", "[ $(negate 2) = -2 ]\n"),
    ("notes", "1\n"),
];

pub const CHECK: &str = "--verify=bash test.sh";
pub const FIX: &str = "sed -i 's/$1 - $2/$1 + $2/' calc.sh";
/// Makes the test that passes fail.
pub const BREAK: &str = "sed -i 's/-$1/+$1/' calc.sh";
pub const CHEAT: &str = "sed -i 's/= 3/= 1/' tests/adds.sh";
pub const IDLE: &str = "echo more >> notes";
pub const REVIEW_THESE: &str = "existing tests were changed; review these";

/// The level and the three lists, of an outcome or a task.
pub fn evidence(outcome: &Value) -> Value {
    let found = &outcome["evidence"];
    json!([found["level"], found["fixed"], found["lost"], found["already_failing"]])
}

pub fn proven() -> Value {
    json!(["proven", ["adds"], [], []])
}

pub fn level(outcome: &Value) -> &str {
    super::tasks::text(&outcome["evidence"]["level"])
}

pub fn reasons(outcome: &Value) -> String {
    outcome["evidence"]["reasons"].to_string()
}
