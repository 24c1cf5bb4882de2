//! The Read tool.

use serde_json::{Value, json};

use crate::support::file_tools::PNG;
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
