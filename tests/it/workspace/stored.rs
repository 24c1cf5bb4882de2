//! Runs as each format stored them. In the fixtures, `/ROOT` stands for the project's folder.

use serde_json::json;

use super::{STATE, runs, tree, undo};
use crate::support::{CommandExt, Project, assert_has, fixture};

const FIXTURES: [&str; 4] =
    ["v1/finished-run", "v1/killed-run", "v2/finished-run", "v2/killed-run"];

struct StoredRun {
    project: Project,
    tree_before: String,
}

/// The workspace as the stored run left it.
fn stored_run(name: &str) -> StoredRun {
    let project = Project::plain();
    project.sh("umask 022; git init -q; mkdir src; echo committed | tee src/a gone dirty
         echo .env > .gitignore; git add -A; git commit -qm start
         echo modified > dirty; echo untracked > loose; chmod 600 loose; ln -s dirty link
         echo KEY=1 > .env");
    let tree_before = tree(&project);
    project.sh(&format!(
        r#"umask 022; echo agent | tee src/a dirty loose; rm gone link
           mkdir new; echo agent > new/file; sleep 0.05
           id=$(head -n 1 '{0}/journal.jsonl' | grep -oE '"id":"[0-9a-f]+' | cut -c7-)
           mkdir -p {STATE}/runs; cp -r '{0}' {STATE}/runs/$id; cd {STATE}/runs/$id
           grep -rlI /ROOT . | xargs sed -i 's|/ROOT|{1}|g'; mkdir -p baseline/git/refs"#,
        fixture(name).display(),
        project.root.display(),
    ));
    StoredRun { project, tree_before }
}

#[test]
fn a_stored_run_is_diffed_and_undone() {
    for name in FIXTURES {
        let StoredRun { project, tree_before } = stored_run(name);
        let diff = runs(&project, &["diff", "--last", "--json"]).exits(0).json();
        let changed = json!(["dirty", "gone", "link", "loose", "new/file", "src/a"]);
        assert_eq!((&diff["files_changed"], &diff["left_out"]), (&changed, &json!([])), "{name}");
        assert_has(diff["diff"].as_str().unwrap(), "-modified\n+agent\n");
        assert_eq!(undo(&project, 0)["restored"], changed, "{name}");
        assert_eq!(tree(&project), tree_before, "{name}");
    }
}

#[test]
fn undo_spares_what_the_user_did_after_a_stored_run() {
    for name in FIXTURES {
        let StoredRun { project, .. } = stored_run(name);
        project.sh("sleep 0.05; echo user | tee src/a new/own");
        undo(&project, 1);
        assert_eq!(project.sh("cat src/a new/own dirty"), "user\nuser\nmodified\n", "{name}");
    }
}

#[test]
fn a_stored_run_is_resumed_and_then_undone_whole() {
    for name in FIXTURES {
        let StoredRun { project, tree_before } = stored_run(name);
        let step = json!({ "tool": "Bash", "arguments": { "command": "echo more >> dirty" } });
        let (work, answer) = (json!({ "calls": [step] }), json!({ "text": "Done." }));
        project.write_json("../script.json", json!({ "steps": [work, work, work, answer] }));
        project.reckon(&["resume", "--last", "go on"]).finish().exits(0);
        assert_has(project.read("dirty"), "agent\nmore\n");
        undo(&project, 0);
        assert_eq!(tree(&project), tree_before, "{name}");
    }
}
