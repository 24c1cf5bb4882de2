//! The files that well-known commands read or write. It is a guess that catches mistakes: any other
//! program can reach the same files.

use super::Access;

const READERS: &[&str] = &[
    ".",
    "base64",
    "bat",
    "cat",
    "cmp",
    "column",
    "comm",
    "cut",
    "diff",
    "file",
    "find",
    "fold",
    "head",
    "hexdump",
    "less",
    "ls",
    "md5sum",
    "more",
    "nl",
    "od",
    "paste",
    "rev",
    "sha1sum",
    "sha256sum",
    "sort",
    "source",
    "stat",
    "strings",
    "tac",
    "tail",
    "tar",
    "uniq",
    "wc",
    "xxd",
    "zcat",
    "zip",
];
/// Their first argument is a pattern or a program, unless an option gives that.
const FILTERS: &[&str] = &["awk", "egrep", "fgrep", "grep", "jq", "rg", "sed", "yq"];
const WRITERS: &[&str] = &[
    "chmod", "chown", "mkdir", "mv", "rm", "rmdir", "shred", "tee", "touch", "truncate", "unlink",
];
/// They write their last argument, and read the others.
const COPIERS: &[&str] = &["cp", "install", "ln", "rsync"];

/// `words` begins with a program's name.
pub(super) fn of(words: &[String]) -> Vec<(Access, &str)> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let program = program.as_str();
    let (options, operands): (Vec<_>, Vec<_>) =
        arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    let has =
        |starts: &[&str]| options.iter().any(|it| starts.iter().any(|start| it.starts_with(start)));
    let mut files: Vec<_> = operands.into_iter().map(|file| (Access::Read, file)).collect();
    let mut written = 0;
    if program == "find" {
        // What follows its folders are tests, as in `-name .env`.
        files.truncate(arguments.iter().take_while(|word| !word.starts_with('-')).count());
    } else if FILTERS.contains(&program) {
        files.drain(..files.len().min(usize::from(!has(&["--regexp=", "--expression="]))));
        if program == "sed" && has(&["-i", "--in-place"]) {
            written = files.len();
        }
    } else if WRITERS.contains(&program) {
        written = files.len();
    } else if COPIERS.contains(&program) {
        written = 1;
    } else if !READERS.contains(&program) {
        files.clear();
    }
    files.iter_mut().rev().take(written).for_each(|(access, _)| *access = Access::Write);
    files
}
