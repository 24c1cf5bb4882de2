//! The Read tool.

use serde_json::{Value, json};

use crate::support::file_tools::{self, PNG, edit, write};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, call};

fn read(project: &Project, arguments: Value) -> String {
    project.calls(&[call("Read", arguments)]).finish().outputs().remove(0)
}

#[test]
fn every_encoding_reads_as_the_same_numbered_lines() {
    let text = "\tcafé\r\n\r\nend";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let project = Project::plain();
    for content in [
        text.into(),
        format!("\u{feff}{text}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        b"\tcaf\xE9\n\nend\n".to_vec(),
    ] {
        project.write("a", content);
        let shown = read(&project, json!({ "file_path": "a" }));
        assert_eq!(shown.split("[This file is not UTF-8").next().unwrap(), "1→\tcafé\n2→\n3→end\n");
    }
}

#[test]
fn pages_say_how_to_go_on() {
    let project = Project::plain();
    project.sh("seq 100000 > numbers; for i in $(seq 1000); do printf '%0100d\\n' $i; done > wide");
    assert_eq!(
        read(&project, json!({ "file_path": "numbers", "offset": "99999", "limit": 5.0 })),
        "99999→99999\n100000→100000\n"
    );
    assert_has(
        read(&project, json!({ "file_path": "numbers", "limit": null })),
        "2000→2000\n[Lines 1-2000. The file goes on: continue with offset=2001.]",
    );
    assert_has(
        read(&project, json!({ "file_path": "numbers", "offset": 200_000 })),
        "has 100000 lines",
    );
    let wide = read(&project, json!({ "file_path": "wide" }));
    assert!((29_000..=30_000).contains(&wide.len()));
    assert_has(&wide, "continue with offset=");
    assert_lacks(&wide, "cut");
}

#[test]
fn a_huge_line_is_cut_visibly() {
    let project = Project::plain();
    project.write("a", format!("{}\nnext\n", "é".repeat(500_000)));
    let shown = read(&project, json!({ "file_path": "a" }));
    assert_has(&shown, "éé [… cut: the line has 1000000 bytes");
    assert!(shown.len() < 3000 && shown.ends_with("2→next\n"));
    assert!(read(&project, json!({ "file_path": "a", "limit": 1 })).len() > 29_000);
}

#[test]
fn what_is_no_text_file_gets_a_clear_word() {
    let project = Project::plain();
    project.sh("mkdir src; touch src/parser.rs empty; mkfifo pipe; printf 'a\\0b' > binary; ln -s loop loop");
    project.write("torn.png", &PNG[..14]);
    project.write("dot.png", PNG);
    for (path, expected) in [
        ("src", "is a folder"),
        ("pipe", "special file"),
        ("/dev/zero", "special file"),
        ("binary", "binary file of 3 bytes"),
        ("empty", "is empty"),
        ("src/praser.rs", "Similar names: src/parser.rs"),
        ("srcs/parser.rs", "Similar names: src"),
        ("loop", "symbolic links"),
        ("torn.png", "damaged"),
        ("dot.png", "1×1 pixels"),
        ("", "empty"),
    ] {
        assert_has(read(&project, json!({ "file_path": path })), expected);
    }
}

#[test]
fn all_tools_agree_on_the_lines_of_a_file_with_cr_line_ends() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let encodings: [fn(&str) -> Vec<u8>; 2] = [|text| text.into(), utf16];
    for encode in encodings {
        let project = Project::plain();
        project.write("a", encode("one\rtwo\rthree\rtwo\r"));
        project.write("b", encode("old\r"));
        let calls = [
            file_tools::read("a"),
            call("Grep", json!({ "pattern": "^t.*e$" })),
            edit("a", "two", "2"),
            edit("a", "threw", "3"),
            edit("a", "two\nthree", "two\nand\nthree"),
            file_tools::read("b"),
            write("b", "new\nlines\n"),
        ];
        let outputs = project.calls(&calls).finish().outputs();
        assert_eq!(outputs[..2], ["1→one\n2→two\n3→three\n4→two\n", "a:3:three\n"]);
        assert_has(&outputs[2], "at lines 2, 4");
        assert_has(&outputs[3], "\n3→three");
        assert_has(&outputs[4], "\n two\n+and\n three\n");
        assert_eq!(project.bytes("a"), encode("one\rtwo\rand\rthree\rtwo\r"));
        assert_eq!(project.bytes("b"), encode("new\rlines\r"));
    }
}

#[test]
fn a_lone_cr_ends_no_line_in_a_file_that_has_lf() {
    let project = Project::plain();
    project.write("log", "1%\r99%\ndone\n");
    let calls = [file_tools::read("log"), call("Grep", json!({ "pattern": "done" }))];
    assert_eq!(project.calls(&calls).finish().outputs(), ["1→1%\r99%\n2→done\n", "log:2:done\n"]);
}
