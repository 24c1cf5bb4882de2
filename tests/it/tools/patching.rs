//! The apply_patch tool.

use serde_json::{Value, json};

use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, call};

fn patch(body: &str) -> Value {
    call("apply_patch", json!({ "input": format!("*** Begin Patch\n{body}\n*** End Patch\n") }))
}

#[test]
fn only_gpt_models_are_offered_it_and_only_beside_edit() {
    for (model, flags, is_offered) in [
        ("gpt-6.2-sol", &[][..], true),
        ("openai/gpt-oss-120b", &["--allowed-tools", "Edit"], true),
        ("gpt-6.2-sol", &["--allowed-tools", "Read,Write"], false),
        ("gpt-6.2-sol", &["--sandbox", "read-only"], false),
        ("qwen3-coder", &[], false),
    ] {
        let server = ModelServer::scripted(Wire::Responses, vec![Reply::text("Done.")]);
        let project = Project::plain();
        project
            .run_on(Wire::Responses, &server)
            .args(["--model", model])
            .args(flags)
            .finish()
            .exits(0);
        let tools = server.requests().remove(0).tools;
        assert_eq!(tools.iter().any(|name| name == "apply_patch"), is_offered, "{model} {flags:?}");
    }
    let project = Project::plain();
    let mut reckon = project.calls(&[patch("*** Add File: a\n+x")]);
    assert_has(&reckon.args(["--allowed-tools", "Write"]).finish().outputs()[0], "not allowed");
    assert!(!project.has("a"));
}

#[test]
fn adds_changes_moves_and_deletes_and_can_be_undone() {
    let project = Project::git(&[("a.py", "x = 1\n"), ("gone", "g\n"), ("run.sh", "old\n")]);
    project.sh("chmod +x run.sh");
    let body = "*** Add File: new/b.py\n+y = 2\n*** Update File: a.py\n-x = 1\n+x = 3\n\
        *** Delete File: gone\n*** Update File: run.sh\n*** Move to: bin/go.sh\n@@\n-old\n+new";
    let run = project.calls(&[patch(body)]).finish();
    assert_eq!(
        run.exits(0).outputs(),
        ["Created new/b.py.\nEdited a.py.\nDeleted gone.\nMoved run.sh to bin/go.sh.\n"]
    );
    assert_eq!(
        project.sh("cat new/b.py a.py; test -x bin/go.sh && cat bin/go.sh").trim(),
        "y = 2\nx = 3\nnew"
    );
    assert_eq!(
        run.outcome()["files_changed"],
        json!(["a.py", "bin/go.sh", "gone", "new/b.py", "run.sh"])
    );
    assert_has(run.events("tool_finished")[0]["diff"].as_str().unwrap(), "-x = 1\n+x = 3\n");

    project.reckon(&["runs", "undo", &run.run_id()]).finish().exits(0);
    assert_eq!(project.sh("cat a.py gone run.sh").trim(), "x = 1\ng\nold");
    assert!(!project.has("bin/go.sh") && !project.has("new/b.py"));
}

#[test]
fn keeps_the_encoding_the_line_ends_and_a_secret() {
    let project = Project::plain();
    project.write("bom", b"\xef\xbb\xbfa\r\nb\r\nc");
    project.write("latin", b"caf\xe9 cr\xe8me\nb\n");
    project.write("mac", b"a\rb\r");
    project.write("env", "key=dummy-secret-0123456789\nb\n");
    let body =
        ["bom", "latin", "mac", "env"].map(|name| format!("*** Update File: {name}\n-b\n+B\n+é"));
    let calls = [patch(&body.join("\n")), patch("*** Update File: env\n-key=other")];
    let run = project.calls(&calls).env("MY_API_KEY", "dummy-secret-0123456789").finish();
    assert_eq!(project.bytes("bom"), b"\xef\xbb\xbfa\r\nB\r\n\xc3\xa9\r\nc");
    assert_eq!(project.bytes("latin"), b"caf\xe9 cr\xe8me\nB\n\xe9\n");
    assert_eq!(project.bytes("mac"), b"a\rB\r\xc3\xa9\r");
    assert_eq!(project.read("env"), "key=dummy-secret-0123456789\nB\né\n");
    assert_lacks(&run.outputs()[1], "dummy-secret");
}

#[test]
fn one_bad_part_leaves_every_file_as_it_was() {
    let project = Project::git(&[("a", "1\n"), ("b", "2\n"), ("locked", "3\n"), ("blob", "\0\n")]);
    project.write("stray", "1\r\r\n2\r\n");
    project.sh("ln -s b link; chmod a-w locked");
    let before = project.sh("git status --short");
    let cases = [
        ("*** Update File: b\n-9", "in b, hunk 1 does not match"),
        ("*** Update File: b", "no hunk for b"),
        ("*** Update File: ./a\n-1", "names a twice"),
        ("*** Update File: missing\n-1", "does not exist"),
        ("*** Update File: blob\n+1", "binary"),
        ("*** Update File: b\n*** Move to: locked", "locked exists"),
        ("*** Update File: b\n*** Move to: ../b", "outside the workspace"),
        ("*** Add File: b\n+1", "b exists"),
        ("*** Delete File: b\n*** Add File: b\n+1", "names b twice"),
        ("*** Update File: stray\n-2", "stray CR"),
        ("*** Add File: .git/hooks/pre-commit\n+1", "inside .git"),
        ("*** Add File: c\nno plus", "must start with `+`"),
        ("*** Delete File: link", "is a link"),
        ("*** Delete File: locked", "read-only"),
        ("*** Delete File: .", "folder"),
    ];
    let calls = cases.map(|(bad, _)| patch(&format!("*** Update File: a\n-1\n+one\n{bad}")));
    let outputs = project.calls(&calls).finish().outputs();
    assert_eq!(outputs.len(), cases.len());
    for (output, (_, complaint)) in outputs.iter().zip(cases) {
        assert_has(output, complaint);
        assert_has(output, "No file was changed.");
    }
    assert_eq!(project.sh("git status --short"), before);
}

#[test]
fn a_hunk_that_only_nearly_fits_shows_what_it_did() {
    let project = Project::plain();
    project.write("a.py", "if a:\n    x = 1\n");
    let outputs =
        project.calls(&[patch("*** Update File: a.py\n-x = 1\n+x = 2")]).finish().outputs();
    assert_eq!(outputs, ["Edited a.py.\n@@ -1,2 +1,2 @@\n if a:\n-    x = 1\n+x = 2\n"]);
}
