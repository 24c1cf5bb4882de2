//! The `Code` tool: what a script can do, and what it cannot.

use rustix::process::Signal;
use serde_json::json;

use crate::support::delegation::{code, runs_code};
use crate::support::file_tools::PNG;
use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, mcp, wait_until};

/// What each script gives the model, when all run in turn.
#[track_caller]
fn outputs(project: &Project, scripts: &[&str]) -> Vec<String> {
    let calls: Vec<_> = scripts.iter().map(|script| code(script)).collect();
    let run = project.calls(&calls).finish();
    let own = run
        .exits(0)
        .events("tool_finished")
        .into_iter()
        .filter(|it| it["parent_call_id"].is_null());
    own.map(|event| event["output"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn prints(project: &Project, cases: &[(&str, &str)]) {
    let scripts: Vec<_> = cases.iter().map(|(script, _)| *script).collect();
    for (output, (script, expected)) in outputs(project, &scripts).iter().zip(cases) {
        assert_eq!(output, expected, "{script}");
    }
}

#[track_caller]
fn says(project: &Project, cases: &[(&str, &str)]) {
    let scripts: Vec<_> = cases.iter().map(|(script, _)| *script).collect();
    for (output, (_, part)) in outputs(project, &scripts).iter().zip(cases) {
        assert_has(output, part);
    }
}

#[test]
fn the_model_sees_only_what_is_printed() {
    prints(
        &Project::plain(),
        &[
            ("1 + 1", "(the script printed nothing; use text(value) to see a value)"),
            ("text('a', 1); console.log({b: [2n]})", "a 1\n{\"b\":[\"2\"]}\n"),
            ("text(new Map([['k', new Set([1])]]), undefined)", "{\"k\":[1]} undefined\n"),
            ("text('😀'.slice(0, 1))", "\u{fffd}\n"),
            ("await new Promise((done) => setTimeout(done, 5)); text('late')", "late\n"),
            ("console.time('a'); return ['a'.matchAll(/a/g)]", "[[[\"a\"]]]\n"),
            (
                "(async () => { await new Promise((done) => setTimeout(done, 5)); text(1) })()",
                "1\n",
            ),
            (
                "setTimeout(text, 9e4)",
                "[The script ended before one of its timers, which was dropped.]\n",
            ),
            (
                "const late = tools.Read({}); await tools.Bash({command: 'true'}); await late.catch(() => text('caught'))",
                "caught\n",
            ),
            ("text(1); return; text(2) // the end", "1\n"),
        ],
    );
}

#[test]
fn variables_last_and_may_be_declared_again() {
    prints(
        &Project::plain(),
        &[
            ("const a = 1; let [b, {c}] = [2, {c: 3}]; var d = 4; text('set')", "set\n"),
            ("function sum() { return a + b + c + d } class K {} text(sum())", "10\n"),
            ("b++; text(sum(), typeof K)", "11 function\n"),
            ("const a = 11; text(Object.keys({ a }), sum())", "[\"a\"] 11\n"),
            ("const n = 1, get = () => n; text(sum())", "21\n"),
            (
                "const n = 2",
                "[If `get` uses `n`, it still has the earlier one. Define `get` again.]\n",
            ),
            ("function sum() { return a + b } var d; { let inner = 1 } text(sum(), d)", "14 4\n"),
            ("text([Object, Map, Set, Error, JSON, String, eval, globalThis].length)", "8\n"),
            ("text(typeof inner)", "undefined\n"),
            ("store('k', {n: 1}); store('gone', 1); store('gone'); text('stored')", "stored\n"),
            ("text(load('k'), load('gone'))", "{\"n\":1} undefined\n"),
        ],
    );
    says(
        &Project::plain(),
        &[
            ("const kept = 1; throw new Error('half way'); const lost = 2", "half way"),
            ("text(kept, typeof lost)", "1 undefined\n"),
            ("const text = 1", "`text` is a built-in name"),
            ("text('still there')", "still there"),
        ],
    );
}

#[test]
fn tools_give_their_data_whole() {
    let project = Project::plain();
    project.write("big.txt", "0123456789\r\n".repeat(50_000));
    for number in 0..1500 {
        project.write(&format!("many/{number}.rs"), "");
    }
    prints(
        &project,
        &[
            (
                "const all = await tools.Read({file_path: 'big.txt'}); text(all.length, all.slice(0, 3))",
                "550000 012\n",
            ),
            (
                "text(await tools.Read({file_path: 'big.txt', offset: 2, limit: 1}))",
                "0123456789\n\n",
            ),
            ("text((await tools.Grep({pattern: '9'})).trim().split('\\n').length)", "50000\n"),
            ("text((await tools.Glob({pattern: '**/*.rs'})).trim().split('\\n').length)", "1500\n"),
            (
                "text([await tools.Grep({pattern: 'none'}), await tools.Glob({pattern: '*.c'})])",
                "[\"\",\"\"]\n",
            ),
            (
                "text(await tools.Bash({command: 'echo a; exit 3'}))",
                "{\"output\":\"a\\n\",\"exit_code\":3}\n",
            ),
            ("text((await tools.Bash({command: 'seq 200000'})).output.length)", "1288895\n"),
        ],
    );
}

#[test]
fn a_failure_names_its_line_and_what_had_been_done() {
    says(
        &Project::plain(),
        &[
            ("text('before');\nawait tools.Read({file_path: 'none'})", "before\n\nError: Read: "),
            ("\n\nawait tools.Read({file_path: 'none'})", "(at line 3)"),
            ("text(1)\n  Math.wizard(2)", "(at line 2)\nMath.wizard(2)"),
            ("try { await tools.Read({}) } catch (error) { text(error.message) }", "file_path"),
            ("await tools.Bash({command: 'touch a'}); null.x", "Bash {\"command\":\"touch a\"}"),
            ("tools.Read({file_path: 'none'})", "the script failed"),
            ("await tools.Read('a')", "tools.Read takes one object"),
            ("await tools.read({file_path: 'a'}); await tools.Wizard({})", "Read"),
            ("await tools.Code({code: '1'})", "a script cannot start another"),
            ("text([tools.Glob({pattern: '*'})])", "await it first"),
            ("await new Promise(() => {})", "nothing will settle"),
            ("inputs.log", "there is no input \"log\"; the inputs are []"),
            ("await tools.Bash({command: 'head -c 70M /dev/zero'})", "printed more than 64 MiB"),
            ("let = ;", "SyntaxError"),
            ("import fs from 'fs'", "This is not Node.js"),
            ("(function f() { f() })()", "stack"),
        ],
    );
}

#[test]
fn the_model_is_told_that_a_script_cannot_show_an_image() {
    let project = Project::plain();
    project.write("a.png", PNG);
    let replies = vec![runs_code("await tools.Read({file_path: 'a.png'})"), Reply::text("Done.")];
    let server = ModelServer::scripted(Wire::Messages, replies);
    project.run_on(Wire::Messages, &server).finish().exits(0);
    assert_has(server.requests()[1].results()[0], "Make that call yourself");
}

#[test]
fn a_script_has_no_files_network_or_variables_of_the_system() {
    let names = "require process fetch std os XMLHttpRequest host".split(' ');
    let script = names.map(|name| format!("typeof {name}")).collect::<Vec<_>>().join(", ");
    let project = Project::plain();
    prints(&project, &[(&format!("text(new Set([{script}]))"), "[\"undefined\"]\n")]);
    says(&project, &[("await import('os')", "This is not Node.js")]);
}

#[test]
fn the_allowlist_the_sandbox_and_the_masks_hold_in_a_script() {
    let project = Project::plain();
    project.write("key.txt", KEY);
    let script = "for (const call of [
            () => tools.Write({file_path: 'a', content: ''}),
            () => tools.Bash({command: 'echo > ../outside/b'}),
            () => agent('help'),
        ]) await call().then((it) => text(it.exit_code), (error) => text(error.message));
        text([...await tools.Read({file_path: 'key.txt'})].join('.'), Object.keys(tools))";
    let replies = vec![runs_code(script), Reply::text("Done.")];
    let server = ModelServer::scripted(Wire::Messages, replies);
    let allowed = ["--allowed-tools", "Code,Read,Bash"];
    project.run_on(Wire::Messages, &server).args(allowed).finish().exits(0);
    assert!(!project.has("a") && !project.has("../outside/b"));
    let last = server.requests().remove(1);
    assert_eq!(last.results()[0].matches("not allowed").count(), 2, "{:?}", last.results());
    assert_has(last.results()[0], r#"["Read","Bash"]"#);
    assert_lacks(last.results()[0].replace('.', ""), KEY);
}

#[test]
fn a_script_must_read_a_file_before_it_replaces_it() {
    let project = Project::plain();
    project.write("a", "old\n");
    let replace = "await tools.Write({file_path: 'a', content: 'new\\n'})";
    says(&project, &[(replace, "the script failed")]);
    assert_eq!(project.read("a"), "old\n");
    outputs(&project, &["await tools.Read({file_path: 'a'})", replace]);
    assert_eq!(project.read("a"), "new\n");
}

#[test]
fn time_memory_and_output_are_limited_and_the_run_goes_on() {
    let project = Project::plain();
    project.user_config(json!({ "commandTimeoutSeconds": 1 }));
    says(
        &project,
        &[
            ("store('k', 'safe'); const lost = 1; for (;;) {}", "ran for more than 1s"),
            ("text(load('k'), typeof lost)", "safe undefined"),
            ("/(a+)+b/.test('a'.repeat(60))", "ran for more than 1s"),
            ("await new Promise((done) => setTimeout(done, 9e6))", "ran for more than 1s"),
            ("await tools.Bash({command: 'sleep 1.2', timeout: 9000}); text('waited')", "waited"),
        ],
    );
    let project = Project::plain();
    says(
        &project,
        &[
            ("const all = []; for (;;) all.push(new Uint8Array(1 << 26))", "ran out of memory"),
            ("store('k', 'x'.repeat(9 << 20))", "the store holds at most 8 MiB"),
            ("for (;;) text('x'.repeat(1 << 20))", "may print at most 8 MiB"),
        ],
    );
    let long = outputs(&project, &["for (let i = 0; i < 99999; i++) text(i)"]).remove(0);
    assert!(long.len() <= 30_000 && long.trim_end().ends_with("99998"), "{}", long.len());
}

#[test]
fn the_deadline_and_a_signal_end_a_script_that_loops() {
    let project = Project::plain();
    let looping = [code("await tools.Write({file_path: 'began', content: ''}); for (;;) {}")];
    project.calls(&looping).arg("--timeout=2").finish().exits(124);

    for signal in [Signal::INT, Signal::KILL] {
        std::fs::remove_file(project.path("began")).unwrap();
        let running = project.calls(&looping).start();
        wait_until("the script has begun", || project.has("began"));
        let child = project.sh(&format!("pgrep -P {}", running.child.id()));
        running.signal(signal);
        running.finish();
        let state =
            format!("ps -o stat= -p {} | grep -v Z || true", child.trim().replace('\n', ","));
        wait_until("the interpreter has ended", || project.sh(&state).is_empty());
    }
}

#[test]
fn a_script_can_give_the_final_answer() {
    let project = Project::plain();
    let script = "answer('x'.repeat(200000)); text('given')";
    let server = ModelServer::scripted(Wire::Messages, vec![runs_code(script)]);
    let run = project.run_on(Wire::Messages, &server).finish();
    assert_eq!(run.exits(0).outcome()["output"], "x".repeat(200_000));

    let beside = runs_code("answer('early')").and_call("Bash", json!({ "command": "false" }));
    let server = ModelServer::scripted(Wire::Messages, vec![beside, Reply::text("Later.")]);
    assert_eq!(project.run_on(Wire::Messages, &server).finish().outcome()["output"], "Later.");
    assert_has(server.requests()[1].results()[0], "The answer:\nearly");

    project.write_json("../schema.json", json!({ "type": "array" }));
    let run = project
        .calls(&[code("answer([0]); null.x"), code("answer({})"), code("answer([1, 2])")])
        .args(["--output-schema", "../schema.json"])
        .finish();
    assert_eq!(run.exits(0).outcome()["output"], "[1,2]");
}

#[test]
fn a_script_calls_mcp_tools_and_searches_among_many() {
    let project = mcp::project_with(json!({ "t": mcp::server(json!({})) }));
    let calls = [
        ("text((await tools.mcp__t__big()).length)", "500000\n"),
        ("await tools.mcp__t__fail()", "mcp__t__fail: it went wrong"),
    ];
    says(&project, &calls);

    let servers = json!({ "t": mcp::server(json!({})) });
    project.user_config(json!({ "mcpServers": servers, "maxMcpTools": 2 }));
    says(&project, &calls);
    let search = "const [found] = await searchTools('echo');
        text(found.name, Object.keys(found.parameters.properties))";
    prints(&project, &[(search, "mcp__t__echo [\"count\",\"list\"]\n")]);
}

#[test]
fn a_run_that_calls_neither_tool_starts_no_interpreter_and_its_first_request_is_small() {
    for wire in Wire::ALL {
        let project = Project::git(&[]);
        let list = json!({ "command": "pgrep -cf 'run-interprete[r]' -P $(ps -o ppid= -p $PPID) || true" });
        let server =
            ModelServer::scripted(wire, vec![Reply::call("Bash", list), Reply::text("Done.")]);
        assert_eq!(project.run_on(wire, &server).finish().outputs(), ["0\n"]);
        let first = server.requests().remove(0);
        // A GPT model gets apply_patch too.
        let (tools, most) = if wire == Wire::Responses { (9, 7400) } else { (8, 7000) };
        assert!(first.tools.len() == tools && first.size < most, "{wire:?}: {}", first.size);
    }
}
