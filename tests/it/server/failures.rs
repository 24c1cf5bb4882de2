//! A failure of the database or of the network is reported as what it is.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::service::project;
use crate::support::{CommandExt, assert_has};

#[test]
fn a_database_that_fails_is_no_mistake_of_usage() {
    let refuse_writes = "
        CREATE TRIGGER no_insert BEFORE INSERT ON tokens BEGIN SELECT RAISE(FAIL, 'full'); END;
        CREATE TRIGGER no_update BEFORE UPDATE ON tokens BEGIN SELECT RAISE(FAIL, 'full'); END;";
    let serve = ["serve", "--listen=127.0.0.1:0"];
    let create = ["token", "create", "--worker"];
    for (damage, command) in [
        ("DROP TABLE tokens", &["token", "list"][..]),
        ("DROP TABLE tokens", &serve),
        (refuse_writes, &create),
        (refuse_writes, &["token", "revoke", "known"]),
        (refuse_writes, &serve),
    ] {
        let project = project();
        project.reckon(&create).finish().exits(0);
        let path = project.path("../home/.local/state/reckon/server/reckon.db");
        let database = rusqlite::Connection::open(path).unwrap();
        database.execute_batch("UPDATE tokens SET id = 'known'").unwrap();
        database.execute_batch(damage).unwrap();
        drop(database);
        let error = project.reckon(command).arg("--json").finish().exits(2).json();
        assert_eq!(error["error"]["kind"], "journal", "{command:?} after {damage}");
    }
}

#[test]
fn a_wrong_name_for_a_token_is_a_mistake_of_usage() {
    let project = project();
    for command in
        [&["token", "revoke", "unknown"][..], &["token", "create", "--user=ann", "--project=a/b"]]
    {
        let error = project.reckon(command).arg("--json").finish().exits(2).json();
        assert_eq!(error["error"]["kind"], "usage", "{command:?}");
    }
}

#[test]
fn the_client_refuses_an_answer_that_it_would_have_to_cut() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let mut request = BufReader::new(&stream).lines();
        while !request.next().unwrap().unwrap().is_empty() {}
        let size = 130 << 20;
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {size}\r\n\r\n").unwrap();
        // The client hangs up at its limit.
        let _ = std::io::copy(&mut std::io::repeat(b'x').take(size), &mut stream);
    });
    let shown = project()
        .reckon(&["job", "show", "1", "--patch", "--project=web", "--json", "--server", &url])
        .env("RECKON_TOKEN", "dummy")
        .finish();
    let error = shown.exits(1).json();
    assert_eq!(json!([error["type"], error["error"]["kind"]]), json!(["error", "unreachable"]));
    assert_has(error.to_string(), "larger than the limit");
    server.join().unwrap();
}
