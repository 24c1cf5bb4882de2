//! The Glob and Grep tools.

use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has, call};

fn tree() -> Project {
    let project = Project::git(&[
        (".gitignore", "target/\n*.log\n"),
        (".hidden/a.rs", "needle\n"),
        ("src/b.rs", "one\nNeedle two\nthree\nfour\nfive\nneedle six\n"),
        ("src/deep/c.py", "needle\r\nend\r\n"),
        ("binary", "needle\0"),
    ]);
    project.write("target/built.rs", "needle\n");
    project.write("run.log", "needle\n");
    project.write(".git/needle.rs", "needle\n");
    project
}

fn check(project: &Project, tool: &str, cases: &[(Value, &str)]) {
    let calls: Vec<_> = cases.iter().map(|(arguments, _)| call(tool, arguments.clone())).collect();
    let run = project.script(json!([{ "calls": calls }, { "text": "Done." }])).finish();
    for (output, (arguments, expected)) in run.outputs().iter().zip(cases) {
        match expected.strip_prefix('~') {
            Some(part) => assert_has(output, part),
            None => assert_eq!(output, expected, "{arguments}"),
        }
    }
}

#[test]
fn glob() {
    let project = tree();
    check(
        &project,
        "Glob",
        &[
            (json!({ "pattern": "**/*.rs" }), ".hidden/a.rs\nsrc/b.rs\n"),
            (
                json!({ "pattern": "*.{py,log}" }),
                "src/deep/c.py\n[Ignored, so not searched: run.log. Name one as path to search it.]\n",
            ),
            (json!({ "pattern": "./src/*" }), "src/b.rs\n"),
            (json!({ "pattern": "deep/*", "path": "src" }), "src/deep/c.py\n"),
            (json!({ "pattern": project.path("src/**/*.py") }), "src/deep/c.py\n"),
            (json!({ "pattern": "*", "path": "target" }), "target/built.rs\n"),
            (json!({ "pattern": "*.c" }), "~No files match."),
            (json!({ "pattern": "*.py, *.md" }), "src/deep/c.py\n"),
            (json!({ "pattern": "target/built.rs" }), "target/built.rs\n"),
            (json!({ "pattern": "[" }), "~bad glob"),
            (json!({ "pattern": "*", "path": "srcs" }), "~Similar names: src"),
        ],
    );
}

#[test]
fn grep() {
    check(
        &tree(),
        "Grep",
        &[
            (
                json!({ "pattern": "needle", "-n": true }),
                ".hidden/a.rs:1:needle\nsrc/b.rs:6:needle six\nsrc/deep/c.py:1:needle\n",
            ),
            (json!({ "pattern": "needle$", "type": "py" }), "src/deep/c.py:1:needle\n"),
            (
                json!({ "pattern": "needle", "-i": true, "output_mode": "count", "glob": "src/*" }),
                "src/b.rs:2\n",
            ),
            (
                json!({ "pattern": "needle", "output_mode": "files_with_matches", "glob": "!*.rs" }),
                "src/deep/c.py\n",
            ),
            (
                json!({ "pattern": "two|six", "-B": 1 }),
                "src/b.rs-1-one\nsrc/b.rs:2:Needle two\n--\nsrc/b.rs-5-five\nsrc/b.rs:6:needle six\n",
            ),
            (
                json!({ "pattern": "three", "context": "1", "path": "src/b.rs" }),
                "src/b.rs-2-Needle two\nsrc/b.rs:3:three\nsrc/b.rs-4-four\n",
            ),
            (
                json!({ "pattern": "three\\nfour", "multiline": true }),
                "src/b.rs:3:three\nsrc/b.rs:4:four\n",
            ),
            (json!({ "pattern": "needle", "path": "run.log" }), "run.log:1:needle\n"),
            (
                json!({ "pattern": "needle", "offset": 1, "head_limit": 1 }),
                "src/b.rs:6:needle six\n[Cut: result lines 2-2 of 3. Continue with offset=2, or narrow the search.]\n",
            ),
            (json!({ "pattern": "three\\nfour" }), "~set multiline"),
            (json!({ "pattern": "go(" }), "~bad pattern"),
            (json!({ "pattern": "needle", "path": "binary" }), "~binary file"),
            (json!({ "pattern": "absent", "include": "*.rs" }), "~no such parameter: include"),
        ],
    );
}

#[test]
fn a_match_in_a_huge_line_is_shown_in_a_window() {
    let project = Project::plain();
    project.write("min.js", format!("{0}needle{0}", "é".repeat(250_000)));
    check(
        &project,
        "Grep",
        &[
            (json!({ "pattern": "needle" }), "~ééneedleéé"),
            (json!({ "pattern": "needle" }), "~cut: the line has 1000006 bytes"),
        ],
    );
}

#[test]
fn a_cut_list_is_the_start_of_the_whole_and_says_so() {
    let project = Project::plain();
    project.sh("for d in a b c d; do mkdir $d; (cd $d; seq -w 1000 | xargs touch); done");
    project.user_config(json!({ "toolResultBytes": 1100 }));
    let expected: String = (1..=100).map(|number| format!("a/{number:04}\n")).collect();
    check(
        &project,
        "Glob",
        &[(
            json!({ "pattern": "*" }),
            &format!(
                "{expected}[Cut: these are the first 100 of 4000 files. Narrow the pattern or the path.]\n"
            ),
        )],
    );
}

#[test]
fn nothing_that_was_asked_for_is_hidden_in_silence() {
    let project = Project::git(&[(".gitignore", "tools/*\n*.gen\ndist/\n"), ("src/a", "plain\n")]);
    project.sh("mkdir tools dist; echo tool > tools/a; echo built > dist/a; echo plain > src/b.gen
        echo kept > kept.gen; git add -f kept.gen");
    let cases = [
        (call("Grep", json!({ "pattern": "tool", "path": "tools" })), "tools/a:1:tool\n"),
        (call("Grep", json!({ "pattern": "kept" })), "kept.gen:1:kept\n"),
        (
            call("Glob", json!({ "pattern": "*.gen" })),
            "kept.gen\n[Ignored, so not searched: src/b.gen. Name one as path to search it.]\n",
        ),
        (
            call("Grep", json!({ "pattern": "built" })),
            "No matches.\n[Ignored, so not searched: dist/, src/b.gen, tools/a. Name one as path to search it.]\n",
        ),
        (
            call("Grep", json!({ "pattern": "plain", "path": "src" })),
            "src/a:1:plain\n[Ignored, so not searched: src/b.gen. Name one as path to search it.]\n",
        ),
    ];
    let (calls, wanted): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(project.calls(&calls).finish().outputs(), wanted);
}
