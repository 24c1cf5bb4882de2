//! Adds to a check what makes its runners name every test, and go on after a failure. A command whose output goes to a file
//! or a filter stays as it is, since something may depend on the form of that output.

use std::sync::LazyLock;

use regex::Regex;

use super::command::{CommandLine, Invocation, Runner, SimpleCommand};
use super::{Report, TestStatus};

/// From pytest 8.1, this names each test whatever `-q` says. Older versions ignore that option.
const PYTEST_NAMES: &str = "-o verbosity_test_cases=1 --continue-on-collection-errors";

/// Succeeds if Vitest's config names reporters, which a flag would replace.
const HAS_OWN_REPORTERS: &str = "grep -qs reporters vite*.config.*";

/// For grep: a line on which the output of pytest or Go is read by another command, or on which
/// a filter looks for their words.
const READS_RUNNER: &str = concat!(
    r"(pytest|[gG][oO][)}]? test).*([|>]|--co\b|--collect)|(\$\(|`)[^)]*(pytest|go test)",
    r"|(grep|awk|sed) .*(PASS|SKIP|FAIL|=== RUN|passed|failed)",
);

const MAVEN_FAILURE_MODES: [&str; 6] =
    ["-fae", "-ff", "-fn", "--fail-at-end", "--fail-fast", "--fail-never"];

/// Programs that run commands which the check does not show.
const LAUNCHERS: &[&str] = &["make", "gmake", "just", "task", "nox", "bash", "sh", "hatch", "pdm"];

/// Succeeds in a Go module whose build files leave `GOFLAGS` alone. Many a Makefile has a variable
/// of that name for its own use, which make would export once it is in the environment.
const IS_GO_WITHOUT_GOFLAGS: &str = "[ -e go.mod ] && { grep -rqs --include='*akefile*' \
    --include='*.mk' --include='*.sh' --include='*ustfile' --include='Taskfile*' \
    --exclude-dir=vendor --exclude-dir=.git GOFLAGS . 2>/dev/null; [ $? = 1 ]; }";

/// Text to put into the command.
struct Insertion {
    place: usize,
    text: String,
}

/// `command` as bash should run it, so that known runners name every test. It selects the same tests.
pub(crate) fn with_test_names(command: &str) -> String {
    let mut insertions = Vec::new();
    let commands = CommandLine::parse(command).commands;
    for simple in commands.iter().filter(|simple| !simple.is_diverted) {
        if let Some(invocation) = simple.invocation() {
            insertions.extend(for_runner(simple, &invocation));
        } else if is_launcher(simple) {
            insertions.push(Insertion { place: simple.start, text: exports(simple) });
            insertions.push(Insertion { place: simple.end, text: " )".to_owned() });
        } else {
            insertions.extend(for_package_script(simple));
        }
    }
    let named = with_insertions(command, &insertions);
    with_insertions(&named, &for_chained_runners(&named))
}

/// `insertions` are in the order of their places.
fn with_insertions(command: &str, insertions: &[Insertion]) -> String {
    let mut named = command.to_owned();
    for insertion in insertions.iter().rev() {
        named.insert_str(insertion.place, &insertion.text);
    }
    named
}

/// Whether a failure may come from [`with_test_names`]. A runner may refuse what was added, or a
/// later command may miss its usual output. Some runners also show their arguments to the tests, and
/// a test of a command-line program may take them for its own.
pub(crate) fn may_have_upset_tests(command: &str, output: &str, report: &Report) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)verbos|\W-v\b|argv|os\.Args|parse_args|SystemExit")
            .expect("the pattern is valid")
    });
    let shows_arguments = |simple: &SimpleCommand| match simple.invocation() {
        Some(Invocation { runner, .. }) => {
            matches!(runner, Runner::Unittest | Runner::Django | Runner::Jest | Runner::Go)
        }
        None => for_package_script(simple).is_some(),
    };
    let has_failed_test = report.tests.values().any(|status| *status == TestStatus::Failed);
    let is_explained = has_failed_test || !report.load_errors.is_empty();
    if report.has_runner && !is_explained {
        return with_test_names(command) != command;
    }
    // A test that starts pytest itself hands it the variable.
    let starts_pytest = |it: &String| it.contains("subprocess") && it.contains("pytest");
    if report.details.values().any(starts_pytest) {
        return with_test_names(command) != command;
    }
    let mut accounts = report.details.values().chain(report.load_errors.values());
    // Package managers repeat the command.
    let mut said = output.lines().filter(|line| !line.starts_with(['>', '$']));
    CommandLine::parse(command).commands.iter().any(shows_arguments)
        && (accounts.any(|account| SIGNS.is_match(account))
            || (report.ended_early && said.any(|line| SIGNS.is_match(line))))
}

/// For a failure that shows no runner: a bash condition that holds if scripts behind `command` may
/// have read the output of a runner, which [`with_test_names`] changed through its variables.
pub(crate) fn hidden_runner_probe(command: &str, report: &Report) -> Option<String> {
    let is_given_variables = |it: &SimpleCommand| !it.is_diverted && is_launcher(it);
    let may_hide = CommandLine::parse(command).commands.iter().any(is_given_variables);
    let probe = "grep -rqsIE --exclude-dir={.git,.venv,.tox,node_modules,target,vendor} \
        --exclude='*.'{md,rst,txt,toml,lock} --exclude='test_*.py' 'pytest|\\b[gG][oO]\\W+test' .";
    (may_hide && !report.has_runner).then(|| probe.to_owned())
}

/// In `pytest a && pytest b`, has the second run though the first fails. The line still fails, and
/// goes on to no other command.
fn for_chained_runners(line: &str) -> Vec<Insertion> {
    let parsed = CommandLine::parse(line);
    if !parsed.is_chain(line) {
        return Vec::new();
    }
    let is_runner = |simple: &SimpleCommand| !simple.is_diverted && simple.invocation().is_some();
    let mut insertions = Vec::new();
    let mut insert =
        |place, text: &str| insertions.push(Insertion { place, text: text.to_owned() });
    for group in parsed.commands.chunk_by(|one, next| is_runner(one) && is_runner(next)) {
        let [earlier @ .., last] = group else { continue };
        for runner in earlier {
            insert(runner.start, "{ ");
            insert(runner.end, " || reckon_status=$?; }");
        }
        if !earlier.is_empty() {
            insert(last.end, " && (exit ${reckon_status:-0})");
        }
    }
    insertions
}

fn for_runner(command: &SimpleCommand, invocation: &Invocation) -> Option<Insertion> {
    let after_name = invocation.name.end;
    let at_end = command.words.last()?.end;
    // A variable may hold the same flag, which cargo and Jest refuse to take twice.
    let is_unclear = invocation.arguments.iter().any(|word| word.text.contains(['$', '`']));
    let lacks = |flags: &[&str]| !is_unclear && !invocation.has(flags);
    let (place, text) = match invocation.runner {
        Runner::Pytest => {
            let flags = invocation.arguments.iter().map(|word| word.text.as_str());
            let quiet: usize = flags.map(quietness).sum();
            let verbose = "v".repeat(quiet + 1);
            let text =
                format!("PYTEST_ADDOPTS=\"${{PYTEST_ADDOPTS-}} -{verbose} {PYTEST_NAMES}\" ");
            return Some(Insertion { place: command.words.first()?.start, text });
        }
        Runner::Unittest if !invocation.has(&["--"]) => (at_end, " -v"),
        Runner::Django if lacks(&["--", "-v", "-v2", "-v3", "--verbosity"]) => (at_end, " -v 2"),
        Runner::Cargo | Runner::Nextest
            if lacks(&["--no-fail-fast", "--nff", "--fail-fast", "--ff", "--max-fail"]) =>
        {
            (after_name, " --no-fail-fast")
        }
        // `-C` must be the first flag.
        Runner::Go => match invocation.arguments {
            [flag, folder, ..] if flag.text == "-C" => (folder.end, " -v"),
            [flag, ..] if flag.text.starts_with("-C=") => (flag.end, " -v"),
            _ => (after_name, " -v"),
        },
        // npm would take the flag for itself.
        Runner::Jest | Runner::Vitest if is_npm_without_dashes(command) => return None,
        Runner::Jest if lacks(&["--", "--verbose"]) => (at_end, " --verbose"),
        Runner::Vitest if lacks(&["--", "--reporter", "--config", "-c"]) => {
            let text = format!(" $({HAS_OWN_REPORTERS} || echo --reporter=verbose)");
            return Some(Insertion { place: at_end, text });
        }
        Runner::Ctest => (command.words.first()?.start, "CTEST_OUTPUT_ON_FAILURE=1 "),
        Runner::Maven if lacks(&MAVEN_FAILURE_MODES) => (after_name, " --fail-at-end"),
        Runner::Gradle if lacks(&["--continue", "--no-continue"]) => (after_name, " --continue"),
        _ => return None,
    };
    Some(Insertion { place, text: text.to_owned() })
}

/// By how many steps an argument of pytest lowers its verbosity.
fn quietness(argument: &str) -> usize {
    match argument.strip_prefix('-') {
        Some("-quiet") => 1,
        Some(letters) if letters.chars().all(|letter| "qxsl".contains(letter)) => {
            letters.matches('q').count()
        }
        _ => 0,
    }
}

fn is_npm_without_dashes(command: &SimpleCommand) -> bool {
    let has = |text: &str| command.words.iter().any(|word| word.text == text);
    has("npm") && !has("--")
}

fn is_launcher(command: &SimpleCommand) -> bool {
    command.program_places().any(|place| {
        let word = &command.words[place];
        let is_script = place == 0 && word.text.contains('/') && !word.text.starts_with('/');
        let has_own_reports = ["gradlew", "mvnw"].contains(&word.program());
        LAUNCHERS.contains(&word.program()) || (is_script && !has_own_reports)
    })
}

/// Opens a subshell that has the variables for pytest, Go and ctest. A variable that the project's
/// own files mention is not set, since they may give it a default that selects tests. Nor is
/// one if those files read a runner's output.
fn exports(launcher: &SimpleCommand) -> String {
    format!(
        " ( {} || export PYTEST_ADDOPTS=\"${{PYTEST_ADDOPTS-}} -v {PYTEST_NAMES}\"; \
         {} && export GOFLAGS=\"$(go env GOFLAGS 2>/dev/null) -test.v=true\"; \
         export CTEST_OUTPUT_ON_FAILURE=1; ",
        mentions(launcher, "PYTEST_ADDOPTS"),
        may_set_goflags(launcher),
    )
}

fn may_set_goflags(launcher: &SimpleCommand) -> String {
    format!("{IS_GO_WITHOUT_GOFLAGS} && ! {}", mentions(launcher, "GOFLAGS"))
}

/// A bash condition that holds if [`with_test_names`] gives `GOFLAGS` to the check.
pub(super) fn go_condition(line: &CommandLine) -> Option<String> {
    let mut shown = line.commands.iter().filter(|command| !command.is_diverted);
    shown
        .find(|command| command.invocation().is_none() && is_launcher(command))
        .map(may_set_goflags)
}

/// A bash condition that holds if the files that `launcher` is likely to run have `variable`, or
/// read a runner's output.
fn mentions(launcher: &SimpleCommand, variable: &str) -> String {
    let mut files = "[Mm]akefile GNUmakefile *.mk [Jj]ustfile *.sh scripts/* ci/*".to_owned();
    let mut previous = "";
    for word in &launcher.words {
        let text = word.text.as_str();
        match previous {
            _ if !is_plain(text) => {}
            "-C" => files.push_str(&format!(" {text}/[Mm]akefile")),
            "" if !text.contains('/') => {}
            "" | "-f" | "bash" | "sh" => files.push_str(&format!(" {text}")),
            _ => {}
        }
        previous = text;
    }
    format!("grep -qsE -D skip -d skip '{variable}|{READS_RUNNER}' {files} 2>/dev/null")
}

/// Whether `word` is a path that needs no quotes.
pub(super) fn is_plain(word: &str) -> bool {
    !word.starts_with('-') && word.chars().all(|c| c.is_ascii_alphanumeric() || "._/-".contains(c))
}

/// For `npm test` and its like, a substitution that gives the flag of Jest or Vitest if the script
/// in package.json ends with that runner, and else nothing.
fn for_package_script(command: &SimpleCommand) -> Option<Insertion> {
    let words: Vec<_> = command.words.iter().map(|word| word.text.as_str()).collect();
    let (tool, script) = match words[..] {
        [tool @ ("npm" | "pnpm" | "yarn"), "test"] => (tool, "test"),
        [tool @ ("npm" | "pnpm" | "yarn" | "bun"), "run", script] => (tool, script),
        _ => return None,
    };
    if !script.chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c))
        || !script.contains("test")
    {
        return None;
    }
    let dashes = if tool == "npm" { "-- " } else { "" };
    let rule = |runner: &str, flag: &str| {
        let before = r#"([^"]*&& *)?(cross-env |npx |[A-Z_]+=[^ "]* )*"#;
        let after = r#"( [^"&|;<>\\]*)?"#;
        format!(r#"s/.*"{script}" *: *"{before}({runner}){after}".*/{dashes}{flag}/p"#)
    };
    let has_own_flag = format!(r#"/"{script}" *: *"[^"]*( -- |--verbose|--reporter)/d"#);
    let jest = rule("jest|react-scripts test", "--verbose");
    let vitest = rule("vitest", "--reporter=verbose");
    let text = format!(
        " $({HAS_OWN_REPORTERS} || sed -nE '{has_own_flag};{jest};{vitest}' package.json 2>/dev/null)"
    );
    Some(Insertion { place: command.words.last()?.end, text })
}
