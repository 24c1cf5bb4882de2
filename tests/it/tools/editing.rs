//! The Write and Edit tools.

use serde_json::json;

use crate::support::file_tools::{edit, read, write};
use crate::support::{CommandExt, Project, assert_has, bash, call};

#[test]
fn both_keep_line_ends_boms_and_encodings() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (before, after) in [
        (b"\xE9\r\nn=1\r\n".to_vec(), b"\xE9\r\nn=2\r\nm\r\n".to_vec()),
        ("\u{feff}é\r\nn=1\n".into(), "\u{feff}é\r\nn=2\nm\n".into()),
        (utf16("\u{feff}é\nn=1\n"), utf16("\u{feff}é\nn=2\nm\n")),
    ] {
        let project = Project::plain();
        project.write("edited", &before);
        project.write("written", &before);
        let run = project
            .calls(&[
                edit("edited", "é\nn=1", "é\nn=2\nm"),
                read("written"),
                write("written", "é\nn=2\nm\n"),
            ])
            .finish();
        assert_eq!([project.bytes("edited"), project.bytes("written")], [after.clone(), after]);
        for diff in [0, 2].map(|index| run.events("tool_finished")[index]["diff"].to_string()) {
            assert!(diff.contains("-n=1") && diff.contains("+n=2"), "{diff}");
        }
    }
}

#[test]
fn modes_and_links_stay() {
    let project = Project::plain();
    project.sh("mkdir -p real/sub; for f in run private frozen twin real/target; do echo old > $f; done
        chmod 755 run; chmod 600 private; chmod 444 frozen; ln twin other; ln -s real/sub dir; ln -s ../target real/sub/link");
    let outputs = project
        .calls(
            &["run", "private", "twin", "dir/link", "frozen"]
                .map(|path| edit(path, "old", "newer")),
        )
        .finish()
        .outputs();
    assert_has(&outputs[4], "read-only");
    assert_eq!(
        project.sh("cat run private other real/target frozen"),
        "newer\nnewer\nnewer\nnewer\nold\n"
    );
    assert_eq!(
        project.sh("ls -l run private real/sub/link | cut -c1-10; ls -A | wc -l"),
        "-rw-------\nlrwxrwxrwx\n-rwxr-xr-x\n7\n"
    );
}

#[test]
fn a_failed_edit_says_why_and_changes_nothing() {
    let project = Project::plain();
    let content = "fn main() {\n\t\tgo(1);\n\t\tgo(1);\n\tlet total = price * count;\n}\n";
    project.write("a", content);
    let outputs = project
        .calls(&[
            edit("a", "go(1)", "x"),
            edit("a", "fn main() {\n    go(1);", "x"),
            edit("a", "let total = cost * count;", "x"),
            edit("a", "go", "go"),
            edit("a", "", "x"),
            edit("b", "x", "y"),
        ])
        .finish()
        .outputs();
    assert_has(&outputs[0], "matches 2 places in a (first at lines 2, 3)");
    assert_has(
        &outputs[1],
        "only in whitespace (mind tabs against spaces):\n1→fn main() {\n2→\t\tgo(1);",
    );
    assert_has(&outputs[2], "The nearest text is:\n4→\tlet total = price * count;");
    assert_has(&outputs[3], "the same");
    assert_has(&outputs[4], "use Write");
    assert_has(&outputs[5], "does not exist");
    assert_eq!(project.read("a"), content);

    let mut all = edit("a", "go(1)", "stop()");
    all["arguments"]["replace_all"] = json!("true");
    assert_has(&project.calls(&[all]).finish().outputs()[0], "2 replacements");
}

#[test]
fn write_overwrites_only_what_the_run_has_seen() {
    let project = Project::plain();
    project.write("a", "user\n");
    let outputs = project
        .calls(&[
            write("a", "1"),
            read("a"),
            bash("echo USER > a"),
            write("a", "2"),
            edit("a", "USER", "User"),
            write("a", "3"),
            read("a"),
            edit("a", "User", "Agent"),
            write("a", "4"),
            write("new/deep/b", "5"),
            write("new/deep/b", "6"),
        ])
        .finish()
        .outputs();
    assert_has(&outputs[0], "have not read it");
    assert_has(&outputs[3], "changed since");
    assert_has(&outputs[5], "changed since");
    assert_eq!([project.read("a"), project.read("new/deep/b")], ["4", "6"]);
}

#[test]
fn both_stay_inside_the_workspace_and_out_of_git() {
    let project = Project::git(&[]);
    project.write("../outside/a", "old");
    project.sh("ln -s ../outside out; ln -s ../outside/new dangling; ln -s .git inner");
    let absolute = project.path("../outside/new");
    let outside = [
        write("../outside/new", "x"),
        write("out/new", "x"),
        write("dangling", "x"),
        write("no/../../outside/new", "x"),
        write(absolute.to_str().unwrap(), "x"),
        edit("out/a", "old", "new"),
    ];
    for output in project.calls(&outside).args(["--sandbox", "off"]).finish().outputs() {
        assert_has(output, "--add-dir");
    }
    for output in project
        .calls(&[
            write(".git/hooks/pre-commit", "x"),
            edit("inner/HEAD", "ref", "x"),
            write("sub/.git/config", "x"),
        ])
        .finish()
        .outputs()
    {
        assert_has(output, "inside .git");
    }
    assert_eq!(project.sh("ls ../outside; cat ../outside/a"), "a\nold");
    project.calls(&outside).args(["--add-dir", "../outside"]).finish().exits(0);
    assert_eq!(project.sh("cat ../outside/a ../outside/new"), "newx");
}

#[test]
fn edit_refuses_a_file_past_its_limit() {
    let project = Project::plain();
    std::fs::File::create(project.path("huge")).unwrap().set_len(65 << 20).unwrap();
    assert_has(&project.calls(&[edit("huge", "a", "b")]).finish().outputs()[0], "64 MiB");
}

#[test]
fn write_needs_every_page_to_have_been_read() {
    let project = Project::plain();
    project.write("a", "1\n2\n3\n");
    let page = |offset| call("Read", json!({ "file_path": "a", "offset": offset, "limit": 1 }));
    let outputs = project
        .calls(&[page(1), page(3), write("a", "x"), page(2), page(3), write("a", "y")])
        .finish()
        .outputs();
    assert_has(&outputs[2], "have not read it all");
    assert_eq!(project.read("a"), "y");
}

#[test]
fn write_needs_each_cut_line_to_have_been_read_by_itself() {
    let project = Project::plain();
    project.write("a", format!("1\n{}\n3\n", "x".repeat(5000)));
    let long_line = call("Read", json!({ "file_path": "a", "offset": 2, "limit": 1 }));
    let outputs =
        project.calls(&[read("a"), write("a", "x"), long_line, write("a", "y")]).finish().outputs();
    assert_has(&outputs[1], "have not read it all. Read cuts its long lines (2).");
    assert_eq!(project.read("a"), "y");
}

#[test]
fn write_says_how_to_replace_a_file_that_read_cannot_show_even_after_a_resume() {
    let project = Project::plain();
    project.write("a", format!("start{}", "x".repeat(100_000)));
    let calls = |calls: Vec<_>| json!({ "calls": calls });
    let steps = json!([
        calls(vec![read("a"), call("Read", json!({ "file_path": "a", "limit": 1 }))]),
        calls(vec![write("a", "lost")]),
        { "text": "Done." },
        calls(vec![write("a", "lost"), edit("a", "start", "begin"), write("a", "lost")]),
        calls(vec![bash("head -c 6 a; rm a"), write("a", "new")]),
        { "text": "Done." },
    ]);
    let first = project.script(steps).finish();
    let resumed =
        project.reckon(&["resume", &first.run_id(), "go on", "--json"]).finish().outputs();
    for refusal in [&first.outputs()[2], &resumed[0], &resumed[2]] {
        assert_has(refusal, "Line 1 is too long for Read to show. Change the file with Edit.");
        assert_has(refusal, "delete it with Bash first");
    }
    assert_eq!(resumed[3], "beginx");
    assert_eq!(project.read("a"), "new");
}

#[test]
fn a_file_in_a_legacy_encoding_is_read_searched_and_edited_as_its_text() {
    use encoding_rs::{EUC_KR, GBK, SHIFT_JIS, WINDOWS_1251};
    // The start of the file says nothing of its encoding.
    let header = "// licence\n".repeat(1000);
    for (encoding, text, old, new) in [
        (SHIFT_JIS, "// この関数は合計を表示します。\n", "合計", "平均の値"),
        (GBK, "// 这个函数用来显示所有数字的总和。\n", "总和", "平均值"),
        (EUC_KR, "// 이 함수는 숫자의 합계를 표시합니다.\n", "합계", "평균"),
        (WINDOWS_1251, "// Эта функция показывает сумму чисел.\n", "сумму", "среднее"),
    ] {
        let project = Project::plain();
        let bytes = |text: &str| encoding.encode(&format!("{header}{text}")).0.into_owned();
        project.write("a.c", bytes(text));
        let calls = [
            call("Read", json!({ "file_path": "a.c", "offset": 1001 })),
            call("Grep", json!({ "pattern": old })),
            edit("a.c", old, "🙂"),
            edit("a.c", old, new),
        ];
        let outputs = project.calls(&calls).finish().outputs();
        assert_has(&outputs[0], text);
        assert_has(&outputs[1], &format!("a.c:1001:{text}"));
        assert_has(&outputs[2], &format!("its encoding ({}) lacks", encoding.name()));
        assert_eq!(project.bytes("a.c"), bytes(&text.replace(old, new)));
    }
}
