//! Fits lines to a terminal's width. A line may hold colours. Pure.

use console::{measure_text_width, strip_ansi_codes};
use textwrap::{Options, WordSplitter};

/// A line's first column of a table is taken to end within so many characters.
const MAX_FIRST_COLUMN: usize = 24;
/// Less room than this is not worth indenting for.
const LEAST_ROOM: usize = 20;

/// A word that is too long, such as a path, stays whole, so that it can be copied.
pub(super) fn wrap(text: &str, width: usize, first: &str, later: &str) -> Vec<String> {
    let options = Options::new(width)
        .initial_indent(first)
        .subsequent_indent(later)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(Into::into).collect()
}

/// Wraps each line of `text` that is too long, with a hanging indent.
pub(crate) fn fit(text: &str, width: usize) -> String {
    let fit_line = |line: &str| {
        if measure_text_width(line) <= width {
            return line.to_owned();
        }
        wrap(line, width, "", &hanging_indent(&strip_ansi_codes(line), width)).join("\n")
    };
    text.split('\n').map(fit_line).collect::<Vec<_>>().join("\n")
}

/// Under the last column of a table's row, and otherwise a little further in than the line.
fn hanging_indent(line: &str, width: usize) -> String {
    let content = line.trim_start_matches([' ', '│']);
    let margin = &line[..line.len() - content.len()];
    let start: String = content.chars().take(MAX_FIRST_COLUMN).collect();
    let column =
        start.trim_end().rfind("  ").map_or(2, |gap| measure_text_width(&start[..gap]) + 2);
    let indent = format!("{margin}{}", " ".repeat(column));
    if measure_text_width(&indent) + LEAST_ROOM > width { "  ".to_owned() } else { indent }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_hangs_under_its_start() {
        let words = "one two three four five six seven";
        for (start, expected) in [
            ("warning: ", "warning: one two three four\n  five six seven"),
            ("│ ● ", "│ ● one two three four five\n│   six seven"),
            ("tools   ", "tools   one two three four\n        five six seven"),
            (
                "\u{1b}[1mbold\u{1b}[0m ",
                "\u{1b}[1mbold\u{1b}[0m one two three four five\n  six seven",
            ),
        ] {
            assert_eq!(fit(&format!("{start}{words}"), 30), expected);
        }
        let path = "/a".repeat(30);
        assert_eq!(fit(&format!("in {path}"), 30), format!("in\n  {path}"));
    }
}
