//! The body of a skill or a command: its placeholders, and its shell lines. Pure.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece {
    Text(String),
    /// Its output is to stand in its place.
    Shell(String),
}

/// What the placeholders stand for.
pub(super) struct Values<'a> {
    pub(super) arguments: &'a str,
    /// Those of the arguments, in order.
    pub(super) names: &'a [String],
    pub(super) variables: &'a [(&'static str, String)],
}

impl Piece {
    /// Its text, where no shell line is run.
    pub(super) fn unrun(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Shell(line) => format!("[not run: `{line}`]"),
        }
    }
}

/// A shell line is `` !`command` `` after a space, or a block that is fenced with ` ```! `.
pub(super) fn pieces_of(body: &str) -> Vec<Piece> {
    static SHELL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)(?:^|[ \t])(!`([^`\n]+)`)|^(```![ \t]*\n((?s:.*?))\n```)")
            .expect("it is valid")
    });
    let mut pieces = Vec::new();
    let mut done = 0;
    for found in SHELL.captures_iter(body) {
        let Some((whole, line)) = found.iter().skip(1).flatten().collect_tuple() else { continue };
        pieces.push(Piece::Text(body[done..whole.start()].to_owned()));
        pieces.push(Piece::Shell(line.as_str().to_owned()));
        done = whole.end();
    }
    pieces.push(Piece::Text(body[done..].to_owned()));
    pieces
}

/// Arguments that no placeholder takes are appended. In a shell line they stay text.
pub(super) fn fill_in(pieces: &[Piece], values: &Values) -> Vec<Piece> {
    let arguments = values.arguments.trim();
    // To a shell, `#12` would begin a comment.
    let words = shlex::split(&arguments.replace('#', "\u{1}"))
        .map(|words| words.iter().map(|word| word.replace('\u{1}', "#")).collect())
        .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let mut filler = Filler { values, arguments, words, takes_arguments: false };
    let fill = |piece: &Piece| match piece {
        Piece::Text(text) => Piece::Text(filler.fill(text, false)),
        Piece::Shell(line) => Piece::Shell(filler.fill(line, true)),
    };
    let mut filled: Vec<_> = pieces.iter().map(fill).collect();
    if !filler.takes_arguments && !arguments.is_empty() {
        filled.push(Piece::Text(format!("\n\nARGUMENTS: {arguments}")));
    }
    filled
}

struct Filler<'a> {
    values: &'a Values<'a>,
    arguments: &'a str,
    words: Vec<String>,
    takes_arguments: bool,
}

impl Filler<'_> {
    fn fill(&mut self, source: &str, is_shell: bool) -> String {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)(\\)?\$(?:ARGUMENTS\[(\d+)\]|\{(\w+)\}|(\w+))").expect("it is valid")
        });
        let replace = |found: &Captures| {
            let name = found.iter().skip(2).flatten().next().map_or("", |name| name.as_str());
            let Some(words) = self.words_for(name) else { return found[0].to_owned() };
            if found.get(1).is_some() {
                // The shell needs its own backslash.
                return found[0][usize::from(!is_shell)..].to_owned();
            }
            self.takes_arguments |= !self.values.variables.iter().any(|(known, _)| *known == name);
            let value =
                if name == "ARGUMENTS" { self.arguments.to_owned() } else { words.concat() };
            let before = &source[..found.get_match().start()];
            if is_shell { quoted(&value, &words, before) } else { value }
        };
        PLACEHOLDER.replace_all(source, replace).into_owned()
    }

    /// `None` if it is no placeholder, as `$5` is with fewer arguments.
    fn words_for(&self, name: &str) -> Option<Vec<String>> {
        if name == "ARGUMENTS" {
            return Some(self.words.clone());
        }
        if let Some(index) = self.values.names.iter().position(|it| it == name) {
            return Some(Vec::from_iter(self.words.get(index).cloned()));
        }
        let variable = self.values.variables.iter().find(|(known, _)| *known == name);
        let by_number = || self.words.get(name.parse::<usize>().ok()?);
        variable.map(|(_, value)| value).or_else(by_number).map(|word| vec![word.clone()])
    }
}

/// `value` for the place in a command line that follows `before`. Outside quotes it is several `words`.
fn quoted(value: &str, words: &[String], before: &str) -> String {
    let alone = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    let closes = |quote: &&str| shlex::split(&format!("{before}x{quote}")).is_some();
    match ["", "\"", "'"].into_iter().find(closes) {
        Some(quote @ ("\"" | "'")) => format!("{quote}{}{quote}", alone(value)),
        _ => words.iter().map(|word| alone(word)).join(" "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_and_shell_lines() {
        for (body, arguments, expected) in [
            ("Fix $ARGUMENTS.", "a \"b c\"", "Fix a \"b c\"."),
            ("$0/$1/$2/$ARGUMENTS[1]", "a \"b c\"", "a/b c/$2/b c"),
            ("$0 $1", "#12 #13", "#12 #13"),
            ("$0 $1", "it's so", "it's so"),
            ("$file $line.", "a", "a ."),
            ("\\$0 costs $5, \\$HOME", "a", "$0 costs $5, \\$HOME\n\nARGUMENTS: a"),
            ("${CLAUDE_SKILL_DIR}/x $OTHER", "", "/a b/x $OTHER"),
            ("$ARGUMENTS", "!`rm a` $1", "!`rm a` $1"),
            ("A: !`git log $ARGUMENTS`.", "-n 5; rm", "A: <git log '-n' '5;' 'rm'>."),
            ("!`echo \"a $0\" 'b $0'`", "$(x)", r#"<echo "a "'$(x)'"" 'b ''$(x)'''>"#),
            ("!`${CLAUDE_SKILL_DIR}/run`", "", "<'/a b'/run>"),
            ("```!\na\nb\n```", "", "<a\nb>"),
            ("Use `select!` or `!` and `x`", "", "Use `select!` or `!` and `x`"),
        ] {
            let names = ["file".to_owned(), "line".to_owned()];
            let variables = [("CLAUDE_SKILL_DIR", "/a b".to_owned())];
            let values = Values { arguments, names: &names, variables: &variables };
            let shown = fill_in(&pieces_of(body), &values).into_iter().map(|piece| match piece {
                Piece::Text(text) => text,
                Piece::Shell(line) => format!("<{line}>"),
            });
            assert_eq!(shown.collect::<String>(), expected, "{body}");
        }
    }
}
