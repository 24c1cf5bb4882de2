//! Small readers of text that several parsers share.

use regex::Regex;

/// Compiles a regular expression that is part of this program.
pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern is valid")
}

/// The number before `word` in a summary such as "1 failed, 2 passed", or else 0.
pub(super) fn count_before(summary: &str, word: &str) -> usize {
    let words = summary.split([' ', ',', ';', '(', ')']).filter(|word| !word.is_empty());
    let mut pairs = words.clone().zip(words.skip(1));
    let count =
        pairs.find_map(|(number, next)| if next == word { number.parse().ok() } else { None });
    count.map_or(0, |count: u32| count as usize)
}

/// A file's path as a name. An absolute path differs between checkouts, so only its end is kept.
pub(super) fn file_name(path: &str) -> &str {
    if path.starts_with('/') { path.rsplit('/').next().unwrap_or(path) } else { path }
}
