//! `--attach`, and data on stdin.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::delegation::{code, prompt_of, runs_code};
use crate::support::file_tools::PNG;
use crate::support::model_server::{Item, KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

fn answering(wire: Wire) -> ModelServer {
    ModelServer::with(wire, |_| Reply::text("Seen."))
}

fn piped(data: &str) -> Stdio {
    open_pipe(data).0
}

fn open_pipe(data: &str) -> (Stdio, std::io::PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(data.as_bytes()).unwrap();
    (reader.into(), writer)
}

#[test]
fn an_empty_attachment_gets_a_warning() {
    let run = Project::plain().calls(&[]).args(["--attach", "-"]).stdin(piped("")).finish();
    assert_has(run.exits(0).warnings(), "the attachment `-` is empty");
}

#[test]
fn small_texts_and_images_go_into_the_first_message_and_stay_after_a_resume() {
    for wire in Wire::ALL {
        let project = Project::plain();
        project.write("../outside/a b.log", format!("key {KEY}\n"));
        project.write("shot.png", PNG);
        let server = answering(wire);
        let mut run = project.run_on(wire, &server);
        run.args(["--attach", "../outside/a b.log", "--attach", "shot.png", "--attach", "-"]);
        run.stdin(piped("from stdin\n")).finish().exits(0);
        project.sh("rm shot.png ../outside/*");
        project.write("later.txt", "a later one");
        let mut resume = project.reckon(&["resume", "--last", "and this", "--attach", "later.txt"]);
        resume.on(wire, &server).finish().exits(0);

        assert_eq!(server.refusals(), [""; 0], "{wire:?}");
        for request in server.requests() {
            assert_has(prompt_of(&request), "<attachment name=\"../outside/a b.log\">\nkey ");
            assert_has(prompt_of(&request), "<attachment name=\"-\">\nfrom stdin\n</attachment>");
            assert_eq!(request.items.iter().filter(|item| **item == Item::Image).count(), 1);
            if wire != Wire::Ollama {
                assert_lacks(prompt_of(&request), KEY);
            }
        }
        assert_has(server.requests()[1].last_user_text(), "a later one");
    }
}

#[test]
fn a_text_is_the_same_however_it_was_saved() {
    let utf_16 = "\u{feff}größe\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rotated = [&[0; 9000][..], "größe\nb\n".as_bytes()].concat();
    for bytes in [rotated, "größe\nb\n".into(), "\u{feff}größe\r\nb\r\n".into(), utf_16] {
        let project = Project::plain();
        project.write("a.txt", &bytes as &Vec<u8>);
        let run = project.calls(&[code("text([inputs['a.txt']])")]).arg("--attach=a.txt").finish();
        assert_eq!(run.outputs(), ["[\"größe\\nb\\n\"]\n"]);
    }
}

#[test]
fn a_large_text_stays_in_the_interpreter_also_for_sub_agents_and_after_a_resume() {
    let project = Project::plain();
    let line = |number| format!("line {number} of a long log\n");
    project.write("../outside/big.log", (0..200_000).map(line).collect::<String>());
    let count = "text(inputs['../outside/big.log'].split('\\n').length - 1)";
    let server = ModelServer::scripted(
        Wire::Messages,
        vec![
            runs_code("text(await agent('count'))"),
            runs_code(count),
            Reply::text("Counted."),
            Reply::text("Done."),
            runs_code(count),
            Reply::text("Done."),
        ],
    );
    let run = project.run_on(Wire::Messages, &server).arg("--attach=../outside/big.log").finish();
    assert_eq!(run.outputs()[0], "200000\n");
    project.sh("rm ../outside/big.log");
    let mut resume = project.reckon(&["resume", "--last", "again", "--json"]);
    assert_eq!(resume.on(Wire::Messages, &server).finish().outputs(), ["200000\n"]);

    let requests = server.requests();
    for part in ["5088890 bytes in 200000 lines", "line 0 of", "line 199999 of"] {
        assert_has(prompt_of(&requests[0]), part);
    }
    assert!(requests.iter().all(|request| request.size < 15_000));
}

#[test]
fn without_code_a_large_text_can_be_read_from_its_copy() {
    let project = Project::plain();
    project.write(
        "../outside/big.log",
        "filler\n".repeat(9999) + "needle\n" + &"filler\n".repeat(9999),
    );
    let server = ModelServer::with(Wire::Messages, |request| match request.results()[..] {
        [] => {
            let (_, rest) = prompt_of(request).split_once("It is the file ").unwrap();
            let (path, _) = rest.split_once("\nIt begins").unwrap();
            Reply::call("Grep", json!({ "pattern": "needle", "path": path }))
        }
        _ => Reply::text("Done."),
    });
    let flags = ["--attach=../outside/big.log", "--phase=review"];
    assert_has(
        &project.run_on(Wire::Messages, &server).args(flags).finish().outputs()[0],
        "10000:needle",
    );
}

#[test]
fn what_cannot_be_attached_is_refused_before_any_request() {
    let project = Project::plain();
    project.sh(r"mkdir folder; printf '\0\1\2\3' > a.bin; truncate -s 257M huge.log");
    project.write("broken.png", &PNG[..12]);
    let server = answering(Wire::Messages);
    for (name, why) in [
        ("none.txt", "No such file"),
        ("folder", "folder"),
        ("a.bin", "neither text nor"),
        ("broken.png", "broken.png"),
        ("huge.log", "larger than the limit of 256 MiB"),
    ] {
        let refusal =
            project.run_on(Wire::Messages, &server).args(["--attach", name]).finish().refusal();
        assert_has(&refusal, &format!("cannot attach {name}: "));
        assert_has(&refusal, why);
    }
    let mut twice = project.reckon(&["run", "-", "--attach", "-"]);
    let twice = twice.on(Wire::Messages, &server).stdin(piped("a")).finish();
    assert_has(twice.refusal(), "only one stdin");
    assert_eq!(server.request_count(), 0);
    assert_eq!(project.reckon(&["runs", "list", "--json"]).finish().exits(0).json(), json!([]));
}

#[test]
fn data_on_stdin_that_was_not_asked_for_gets_a_warning_and_is_never_waited_for() {
    for (data, is_warned) in [("a log\n", true), ("", false)] {
        let (stdin, _still_open) = open_pipe(data);
        let run = Project::plain().calls(&[]).stdin(stdin).finish();
        assert_eq!(run.exits(0).warnings().contains("add `--attach -`"), is_warned);
    }
}
