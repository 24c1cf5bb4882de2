//! Tells which lines of a runner's output say nothing about a failure.

use std::sync::LazyLock;

use regex::Regex;

use super::parsing::pattern;

const NOISE: &[&str] = &[
    // pytest and unittest
    r"\S+::.* (PASSED|SKIPPED|XFAIL|XPASS)( \(.*\))? *(\[[ \d%/]+\])?",
    r"(\[gw\d+\] (\[[ \d%/]+\] )?)?(PASSED|SKIPPED|XFAIL|XPASS) \S+::.*",
    r"(\S+\.py )?[.sxX]+ *\[ *\d+%\]",
    r"(platform \S+ -- Python|cachedir:|rootdir:|plugins:|configfile:|collecting \.\.\.) .*",
    r"\S+:\d+: \w*Warning: .*",
    // unittest and cargo
    r".* \.\.\. (ok|ignored(, .*)?|skipped .*|expected failure)",
    r"\.+( \d+/\d+)?",
    r"(Compiling|Checking|Downloaded|Downloading|Fresh) \S+ v\d.*",
    r"Finished .* target\(s\) in .*",
    r"running \d+ tests?|test result: ok\. .*",
    r"(PASS|SKIP) +\S.*",
    // Go
    r"=== (RUN|PAUSE|CONT|NAME) .*|--- (PASS|SKIP): .*|PASS|go: downloading .*",
    r"ok  \t.*|\?   \t.*",
    // TAP, Node, Jest and Vitest
    r"ok \d+( .*)?|# Subtest: .*|duration_ms: [\d.]+|TAP version \d+",
    r"[✔✓√○↓﹣] .*",
    // ctest, Maven and Gradle
    r"Start +\d+: .*|\d+/\d+ Test +#\d+: .* Passed +[\d.]+ sec|\[ *\d+%\] (Built|Building|Linking) .*",
    r"\[INFO\]( [-\s]*| --- .*| Download.*| Running \S+| Tests run: .*)?|\[WARNING\].*",
    r"> Task \S+( UP-TO-DATE| NO-SOURCE| SKIPPED| FROM-CACHE)?",
    // Compilers and package managers
    r"(\S+:\d+(:\d+)?: )?warning(\[\w+\])?: .*|npm (warn|WARN|notice) .*|\(node:\d+\) .*Warning: .*",
];

/// Whether a line only tells of a passing test, progress or a warning.
pub(crate) fn is_noise(line: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^(?:{})$", NOISE.join("|"))));
    ANY.is_match(console::strip_ansi_codes(line).trim())
}
