//! Decides whether a check left JUnit XML worth reading, words the command that prints it, and
//! takes that command's output: files that each end with a NUL.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use super::command::{CommandLine, Runner};
use super::junit::TestCases;
use super::naming;

/// The rest of a longer file is not read.
const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_UP_TO_DATE_TASKS: usize = 500;
/// In place of a file: the check had `-v` in `GOFLAGS`.
const GO_WAS_VERBOSE: &str = "go was verbose";

const GRADLE_REPORTS: &str = "-path '*/test-results/*/TEST-*.xml'";
const MAVEN_REPORTS: &str =
    "-path '*/surefire-reports/TEST-*' -o -path '*/failsafe-reports/TEST-*'";

#[derive(Default)]
pub(super) struct ReportFiles {
    /// Maven or Gradle ran.
    pub(super) has_java_runner: bool,
    /// Gradle named its tasks, which it does not with `-q`.
    pub(super) has_gradle_tasks: bool,
    /// A Go package was "ok" without a word about its tests, and may not have had `-v`.
    pub(super) has_silent_go_package: bool,
    pub(super) was_go_verbose: bool,
    pub(super) cases: TestCases,
    /// The command or its output speaks of JUnit XML.
    is_mentioned: bool,
    is_gradle_in_command: bool,
    /// Where Gradle's root project is.
    gradle_root: String,
    /// Patterns for the reports of tasks that Gradle did not run again. They are old, and valid.
    up_to_date: BTreeSet<String>,
    /// Succeeds if the check was given `GOFLAGS`.
    go_condition: Option<String>,
    unfinished_file: Vec<u8>,
}

impl ReportFiles {
    pub(super) fn new(command: &CommandLine) -> Self {
        let mut files = Self { gradle_root: ".".to_owned(), ..Self::default() };
        files.is_gradle_in_command = command.starts(Runner::Gradle);
        files.has_java_runner = files.is_gradle_in_command || command.starts(Runner::Maven);
        files.go_condition = naming::go_condition(command);
        let mut previous = "";
        for word in command.commands.iter().flat_map(|command| &command.words) {
            let text = word.text.to_lowercase();
            files.is_mentioned |= text.contains("junit") || text.ends_with(".xml");
            if ["cd", "-p", "--project-dir"].contains(&previous) && naming::is_plain(&word.text) {
                files.gradle_root =
                    format!("./{}", word.text.trim_start_matches("./").trim_matches('/'));
            }
            previous = &word.text;
        }
        files
    }

    pub(super) fn notice(&mut self, line: &str) {
        if !self.is_mentioned && line.contains(".xml") {
            let line = line.to_lowercase();
            self.is_mentioned =
                ["junit", "report", "result"].iter().any(|word| line.contains(word));
        }
    }

    /// `path` is a Gradle task, such as ":app:test".
    pub(super) fn add_up_to_date_task(&mut self, path: &str) {
        let mut names = path.rsplit(':');
        let task = names.next().unwrap_or_default();
        let folder = match names.next().unwrap_or_default() {
            "" => self.gradle_root.clone(),
            project => format!("*/{project}"),
        };
        let is_safe = path.len() < 200 && naming::is_plain(&path.replace(':', "/"));
        if is_safe && self.up_to_date.len() < MAX_UP_TO_DATE_TASKS {
            self.up_to_date.insert(format!("{folder}/build/test-results/{task}/*"));
        }
    }

    /// `lacks_names` says that the output did not name every test.
    pub(super) fn command(&self, began: SystemTime, lacks_names: bool) -> Option<String> {
        let mut steps = Vec::new();
        if let Some(condition) = self.go_condition.as_ref().filter(|_| self.has_silent_go_package) {
            steps.push(format!("{condition} && printf '{GO_WAS_VERBOSE}\\0'"));
        }
        if self.has_java_runner {
            let mut wanted = format!(r#"\( {GRADLE_REPORTS} -o {MAVEN_REPORTS} \) -newermt "$t""#);
            for pattern in &self.up_to_date {
                wanted.push_str(&format!(" -o -path '{pattern}'"));
            }
            // With `-q`, a task that was up to date cannot be told from one that was left out.
            if self.is_gradle_in_command && !self.has_gradle_tasks {
                wanted.push_str(&format!(" -o {GRADLE_REPORTS}"));
            }
            steps.push(print_files(&wanted, began));
        } else if self.is_mentioned && lacks_names {
            let wanted = r#"-newermt "$t" -exec grep -q '<testsuite' {} \;"#;
            steps.push(print_files(wanted, began));
        }
        (!steps.is_empty()).then(|| format!("{{ {}; }} 2>/dev/null; true", steps.join("; ")))
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == 0) {
            let content = piece.strip_suffix(&[0]).unwrap_or(piece);
            let room = MAX_FILE_BYTES - self.unfinished_file.len();
            self.unfinished_file.extend_from_slice(&content[..content.len().min(room)]);
            if content.len() < piece.len() {
                self.end_file();
            }
        }
    }

    pub(super) fn end_file(&mut self) {
        self.was_go_verbose |= self.unfinished_file == GO_WAS_VERBOSE.as_bytes();
        self.cases.read(&self.unfinished_file);
        self.unfinished_file.clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cases.tests.is_empty() && self.cases.load_errors.is_empty()
    }
}

/// Prints the XML files for which the expression `wanted` holds. In it, `$t` is the time `began`.
fn print_files(wanted: &str, began: SystemTime) -> String {
    let since_epoch = began.duration_since(UNIX_EPOCH).unwrap_or_default();
    let seconds = since_epoch.as_secs();
    let nanoseconds = since_epoch.subsec_nanos();
    // Only GNU's find takes a time with a fraction of a second. BSD's date has `-r`.
    format!(
        "t=@{seconds}.{nanoseconds:09}; \
         find . -prune -newermt \"$t\" >/dev/null || t=$(date -r {seconds} '+%F %T'); \
         find . \\( -name .git -o -name node_modules \\) -prune -o -type f -name '*.xml' \
         \\( {wanted} \\) -exec sh -c 'for f; do cat \"$f\"; printf \"\\000\"; done' sh {{}} +"
    )
}
