//! Each fixture is a command after "$ ", and then what a real runner printed. An XML file of
//! the same name is the report that the runner wrote.

use std::fmt::Write as _;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use super::{Reader, Report, TestStatus, is_noise, with_test_names};

struct Transcript {
    name: String,
    command: String,
    output: String,
    report_file: Vec<u8>,
}

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/test_reports")
}

fn transcripts() -> Vec<Transcript> {
    let mut transcripts = Vec::new();
    for entry in std::fs::read_dir(fixtures()).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "txt") {
            let text = std::fs::read_to_string(&path).unwrap();
            let (command, output) = text.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let report_file = std::fs::read(path.with_extension("xml")).unwrap_or_default();
            transcripts.push(Transcript {
                name,
                command: command.into(),
                output: output.into(),
                report_file,
            });
        }
    }
    transcripts.sort_by(|a, b| a.name.cmp(&b.name));
    assert!(transcripts.len() > 20);
    transcripts
}

fn output_of(name: &str) -> String {
    transcripts().into_iter().find(|transcript| transcript.name == name).unwrap().output
}

fn read(command: &str, output: impl AsRef<[u8]>) -> Report {
    let mut reader = Reader::new(command);
    reader.push(output.as_ref());
    reader.finish()
}

fn describe(report: &Report) -> String {
    let mut text = String::new();
    let flags = [
        (!report.has_runner, "no runner"),
        (report.ended_early, "ended early"),
        (report.stopped_at_failure, "stopped at a failure"),
        (report.unnamed_passes > 0, &format!("unnamed passes: {}", report.unnamed_passes)),
    ];
    for (_, flag) in flags.iter().filter(|(is_set, _)| *is_set) {
        writeln!(text, "({flag})").unwrap();
    }
    let quoted = |details: &String| -> String {
        details.lines().map(|line| format!("{}\n", format!("    | {line}").trim_end())).collect()
    };
    for (name, status) in &report.tests {
        let details = report.details.get(name).map(quoted).unwrap_or_default();
        write!(text, "{status:?} {name}\n{details}").unwrap();
    }
    for (name, error) in &report.load_errors {
        write!(text, "Not loaded {name}\n{}", quoted(error)).unwrap();
    }
    text
}

#[test]
fn reads_what_real_runners_print() {
    let mut reports = String::new();
    for Transcript { name, command, output, report_file } in transcripts() {
        let mut reader = Reader::new(&command);
        reader.push(output.as_bytes());
        if reader.report_files_command(UNIX_EPOCH).is_some() {
            reader.push_report_files(&report_file);
        }
        writeln!(reports, "## {name}\n{}", describe(&reader.finish())).unwrap();
    }
    insta::with_settings!({ snapshot_path => fixtures(), prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!("reports", reports);
    });
}

#[test]
fn colours_and_carriage_returns_change_nothing() {
    for Transcript { name, command, output, .. } in transcripts() {
        let coloured = output.replace('\n', "\x1b[0m\r\n\x1b[1;32m");
        assert_eq!(read(&command, coloured), read(&command, output), "{name}");
    }
}

#[test]
fn one_runner_does_not_hide_the_next() {
    let transcripts = transcripts();
    let alone: Vec<_> = transcripts.iter().map(|one| read("make test", &one.output)).collect();
    for (first, first_alone) in transcripts.iter().zip(&alone) {
        for (second, second_alone) in transcripts.iter().zip(&alone) {
            if first.name.split('_').next() == second.name.split('_').next() {
                continue;
            }
            let both = read("make test", format!("{}\n{}", first.output, second.output));
            let case = format!("{} and then {}", first.name, second.name);
            assert!(
                both.tests.len() >= first_alone.tests.len() + second_alone.tests.len(),
                "{case}"
            );
            assert!(
                both.ended_early >= (first_alone.ended_early || second_alone.ended_early),
                "{case}"
            );
        }
    }
}

#[test]
fn a_runner_that_ended_early_is_noticed_when_it_runs_again() {
    for (early, whole) in [("cargo_early", "cargo"), ("pytest_os_exit", "pytest")] {
        let report = read("make test", output_of(early) + &output_of(whole));
        assert!(report.ended_early, "{early}");
        assert_eq!(report.tests.len(), read("", output_of(whole)).tests.len() + 1, "{early}");
    }
}

#[test]
fn other_programs_are_no_runners() {
    let outputs = [
        "ok\n",
        "FAIL: x\nPASS\nFAIL\nOK\n",
        "PASS: adds\nPASS adds\n--- FAIL: adds\n",
        "ok 1 of 2\nnot ok\n",
        "1..3\n",
        "running 3 tests\nall passed\n",
        "build (debug) ... ok\n",
        "Tests: fine\n3 passed\n",
        "==== ERRORS ====\n",
        "  suite\n    ✔ from mocha (52ms)\n",
        "src/a.c::main unused\n",
        "PASS test/a.test.js\n",
        "> Task :compileTestJava\nBUILD SUCCESSFUL in 1s\n",
        "error: could not compile `calc` (lib) due to 1 previous error\n",
    ];
    for output in outputs {
        assert_eq!(read("./check.sh", output), Report::default(), "{output}");
    }
    assert_eq!(read("cargo clippy --all-targets", output_of("cargo_broken")), Report::default());
}

#[test]
fn a_command_may_show_its_runner() {
    let cases = [
        ("python -m pytest", true),
        ("cd api && A=1 uv run --no-sync python -m unittest discover", true),
        ("timeout 60 cargo +nightly test", true),
        ("npx vitest run", true),
        ("node --test", true),
        ("./gradlew :app:test", true),
        ("mvn -B verify", true),
        ("./gradlew build -x test", false),
        ("mvn package -DskipTests", false),
        ("cargo test --no-run", false),
        ("pytest --version", false),
        ("pytest > log", false),
        ("echo pytest", false),
        ("uv add pytest", false),
        ("go vet ./...", false),
        ("make test", false),
    ];
    for (command, has_runner) in cases {
        assert_eq!(read(command, ""), Report { has_runner, ..Report::default() }, "{command}");
    }
}

#[test]
fn tests_of_one_name_are_numbered_whatever_their_order() {
    let report = read("", "1..3\nnot ok 1 - a\nok 2 - a\nok 3 - at 0x7f3a9ce654d0\n");
    assert_eq!(describe(&report), "Failed a\nPassed a (2)\nPassed at 0x…\n");
    let reversed = read("", "1..3\nok 1 - at 0x55d0c0a81b20\nok 2 - a\nnot ok 3 - a\n");
    assert_eq!(reversed.tests, report.tests);
    assert_eq!(reversed.tests_named("a"), ["a (2)", "a"]);
}

#[test]
fn a_parent_has_the_status_of_its_subtests() {
    let report = read("go test ./...", output_of("go"));
    assert_eq!(report.status_of("example.com/m/a.TestSub"), Some(TestStatus::Failed));
    assert_eq!(report.status_of("example.com/m/a.TestSu"), None);
    let report = read("node --test", output_of("node_20_tap"));
    assert_eq!(report.status_of("suite > inner"), Some(TestStatus::Passed));
}

#[test]
fn long_names_and_details_are_cut() {
    let why: String = (0..5000).map(|line| format!("# line {line}\n")).collect();
    let report = read("", format!("1..1\nnot ok 1 - {}\n{why}", "é".repeat(100_000)));
    let (name, details) = report.details.first_key_value().unwrap();
    assert!(name.len() <= 400 && details.len() < 5000);
    assert!(details.starts_with("line 0\n") && details.ends_with("\nline 4999"));
}

/// `bytes` with some of its lines dropped, cut or changed.
fn damaged(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut damaged = Vec::new();
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        let (start, end) = line.split_at(random.usize(..line.len()));
        match random.u8(..30) {
            0 => {}
            1 => damaged.extend(start),
            2 => damaged.extend(end),
            3 => damaged.extend([start, &[random.u8(..)], end].concat()),
            4 => damaged.extend([start, b"99999999999", end].concat()),
            5 => damaged.extend([start, "é".as_bytes(), end].concat()),
            _ => damaged.extend(line),
        }
    }
    damaged
}

#[test]
fn any_bytes_in_any_pieces_give_the_same_report() {
    let transcripts = transcripts();
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut output = Vec::new();
        let mut files = Vec::new();
        let mut command = String::new();
        for _ in 0..random.usize(1..6) {
            let transcript = random.choice(&transcripts).unwrap();
            output.extend(damaged(transcript.output.as_bytes(), &mut random));
            files.extend(damaged(&transcript.report_file, &mut random));
            files.push(0);
            command.push_str(&transcript.command);
            command.extend(random.choice(" ;&|()<>'\"`$\\#\né".chars().collect::<Vec<_>>()));
        }
        assert!(with_test_names(&command).len() >= command.len());
        let read_in_pieces = |size: usize| {
            let mut reader = Reader::new(&command);
            output.chunks(size).for_each(|piece| reader.push(piece));
            files.chunks(size).for_each(|piece| reader.push_report_files(piece));
            reader.finish()
        };
        assert_eq!(read_in_pieces(random.usize(1..100)), read_in_pieces(usize::MAX), "seed {seed}");
    }
}

#[test]
fn flags_are_added_where_a_runner_is_named() {
    let pytest = |flag| {
        format!(
            "PYTEST_ADDOPTS=\"${{PYTEST_ADDOPTS-}} {flag} -o verbosity_test_cases=1 --continue-on-collection-errors\""
        )
    };
    let cases = [
        ("pytest", format!("{} pytest", pytest("-v"))),
        (
            "A=1 python -m pytest -xq 2>&1",
            format!("A=1 {} python -m pytest -xq 2>&1", pytest("-vv")),
        ),
        ("python3 -m unittest discover -s t", "python3 -m unittest discover -s t -v".into()),
        ("python manage.py test # all", "python manage.py test -v 2 # all".into()),
        ("cargo test -- a && echo 'é'", "cargo test --no-fail-fast -- a && echo 'é'".into()),
        ("cargo nextest run | tee log", "cargo nextest run --no-fail-fast | tee log".into()),
        ("go vet ./... && go test ./...", "go vet ./... && go test -v ./...".into()),
        ("go test -C a $(go list | grep b)", "go test -C a -v $(go list | grep b)".into()),
        ("if ! npx jest a; then exit 1; fi", "if ! npx jest a --verbose; then exit 1; fi".into()),
        (
            "cd a && go test ./x && go test ./y && ship",
            "cd a && { go test -v ./x || reckon_status=$?; } && go test -v ./y".to_owned()
                + " && (exit ${reckon_status:-0}) && ship",
        ),
        ("go test ./x || go test ./y", "go test -v ./x || go test -v ./y".into()),
        ("./mvnw test", "./mvnw --fail-at-end test".into()),
        ("./gradlew check", "./gradlew --continue check".into()),
        ("ctest -j2", "CTEST_OUTPUT_ON_FAILURE=1 ctest -j2".into()),
        ("(cd a; pnpm exec vitest run)", "(cd a; pnpm exec vitest run $(grep -qs reporters vite*.config.* || echo --reporter=verbose))".into()),
    ];
    for (command, expected) in cases {
        assert_eq!(with_test_names(command), expected);
    }
}

#[test]
fn other_commands_stay_as_they_are() {
    let commands = [
        "missing --flag",
        "cargo test --no-fail-fast",
        "cargo test $FLAGS",
        "pytest -q | grep '^3 passed'",
        "go test ./... > log; diff log expected",
        "go test ./... | tee log; diff log expected",
        "{ go test ./...; } | sort",
        "test -z \"$(go test ./... | grep FAIL)\"",
        "f() { go test; }; f | sort",
        "echo 'cargo test'",
        "cat <<E\ncargo test\nE",
        "pytest --collect-only -q",
        "pytest 'unclosed",
        "npm run lint",
        "./server &",
    ];
    for command in commands {
        assert_eq!(with_test_names(command), command);
    }
}

/// The bash that is added for scripts, and that finds report files.
#[test]
fn added_bash_is_as_reviewed() {
    let mut text = String::new();
    for command in ["cd api && make -C src test 2>&1", "npm test", "pnpm run test:unit"] {
        writeln!(text, "$ {command}\n{}\n", with_test_names(command)).unwrap();
    }
    let cases = [
        ("cd app && gradle test", output_of("gradle_up_to_date")),
        ("gradle -q test", String::new()),
        ("make test", output_of("maven")),
        ("make test", output_of("go_plain")),
        ("pytest --junitxml=r.xml > log", String::new()),
        ("pytest --junitxml=r.xml", output_of("pytest")),
        ("go test ./...", output_of("go")),
        ("./check.sh", "ok\n".to_owned()),
    ];
    for (command, output) in cases {
        let mut reader = Reader::new(command);
        reader.push(output.as_bytes());
        let files = reader.report_files_command(UNIX_EPOCH + Duration::from_millis(1500));
        writeln!(text, "After {command}\n{}\n", files.as_deref().unwrap_or("nothing")).unwrap();
    }
    insta::with_settings!({ snapshot_path => fixtures(), prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!("added_bash", text);
    });
}

#[test]
fn a_silent_go_package_ended_early_only_if_go_was_verbose() {
    let cases = [("", "(unnamed passes: 1)\n"), ("go was verbose\0", "(ended early)\n")];
    for (answer, expected) in cases {
        let mut reader = Reader::new("make test");
        reader.push(b"ok  \texample.com/m\t0.016s\n");
        reader.push_report_files(answer.as_bytes());
        assert_eq!(describe(&reader.finish()), expected);
    }
}

#[test]
fn a_broken_report_file_keeps_its_start_and_spares_the_next() {
    let mut reader = Reader::new("mvn test");
    reader.push_report_files(b"<testsuite><testcase classname='A' name='a'/><testcase name='cut\0");
    reader.push_report_files("<a>".repeat(100_000).as_bytes());
    reader.push_report_files(
        b"\0<testsuite><testcase classname='B' name='flaky'><flakyFailure/></testcase>\
          <testcase classname='B' name='a &lt; b'><error message='no'>x &amp; y</error></testcase>\
          <testcase classname='C' name=''><error>static</error></testcase></testsuite>\0",
    );
    let expected = "Passed A.a\nFailed B.a < b\n    | no\n    | x & y\nPassed B.flaky\n\
        Not loaded C\n    | static\n";
    assert_eq!(describe(&reader.finish()), expected);
}

#[test]
fn noise_is_told_from_failures() {
    let cases = [
        ("tests/test_a.py::test_ok PASSED      [ 11%]", true),
        ("tests/test_a.py::test_b FAILED      [ 11%]", false),
        ("tests/test_a.py ..s.      [ 50%]", true),
        ("tests/test_a.py ..F.      [ 50%]", false),
        ("test tests::adds ... \x1b[32mok\x1b[0m", true),
        ("test tests::adds ... FAILED", false),
        ("   Compiling calc v0.1.0", true),
        ("a.c:3:1: warning: unused variable", true),
        ("a.c:3:1: error: expected ';'", false),
        ("ok  \texample.com/m/b\t0.018s", true),
        ("    ok 1 - adds", true),
        ("not ok 1 - adds", false),
        ("  ✔ adds (1.5ms)", true),
        ("AssertionError: 1 != 2", false),
    ];
    for (line, expected) in cases {
        assert_eq!(is_noise(line), expected, "{line}");
    }
}
