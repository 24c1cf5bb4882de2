//! A task's text as a name, a title or a commit message. What a forge would act on stays text.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::text;

pub(crate) const MOCK_MARK: &str = "[mock] ";
pub(crate) const FAILED_MARK: &str = "[not verified] ";
const MAX_SLUG: usize = 40;
const MAX_TITLE: usize = 72;
const MAX_BODY: usize = 4000;
/// Invisible, and enough to keep a forge from seeing a mention or a reference.
const WORD_JOINER: char = '\u{2060}';

/// Lower-case words and hyphens, fit for a branch and a folder. Empty if `text` has no such word.
pub(crate) fn slug(text: &str) -> String {
    let mut slug = String::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if !slug.is_empty() && slug.len() + word.len() >= MAX_SLUG {
            break;
        }
        slug.extend([if slug.is_empty() { "" } else { "-" }, text::head(word, MAX_SLUG)]);
    }
    slug.to_lowercase()
}

pub(crate) fn slug_of_title(title: &str) -> String {
    Some(slug(title)).filter(|slug| !slug.is_empty()).unwrap_or_else(|| "task".to_owned())
}

/// The task's first sentence, cut at a word.
pub(crate) fn title(task: &str) -> String {
    let line = task.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or("Task");
    let words =
        line.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut title = String::new();
    for word in words.skip_while(|word| word.chars().all(|c| "#*->".contains(c))) {
        let room = MAX_TITLE - title.chars().count();
        if word.chars().count() >= room {
            title = if title.is_empty() {
                word.chars().take(room - 1).collect()
            } else {
                title.trim_end().to_owned()
            } + "…";
            break;
        }
        title.extend([word, " "]);
        // "e.g." and "v1.2." end no sentence.
        if word
            .strip_suffix('.')
            .is_some_and(|word| word.len() > 3 && word.chars().all(char::is_alphabetic))
            && title.len() > 20
        {
            break;
        }
    }
    let mut title = title.trim_end_matches([' ', '.', ':']).to_owned();
    // A name such as `parse_date` or `src/a.rs` keeps its case.
    if title
        .split(' ')
        .next()
        .is_some_and(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase()))
    {
        title[..1].make_ascii_uppercase();
    }
    title
}

/// `text` with no mention, no reference to an issue, and no request to skip CI.
pub(crate) fn inert(text: &str) -> String {
    static ACTIVE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let starts = [
            r"\B@[\w-]",
            r"[#!][0-9]",
            r"\bgh-[0-9]",
            r"/(?:issues|pulls?)/[0-9]",
            r"\[(?:skip|no|ci|actions)[ -]",
            "skip-checks:",
        ];
        Regex::new(&format!("(?i-u){}", starts.join("|"))).ok()
    });
    let Some(active) = &*ACTIVE else { return text.replace(['@', '#'], " ") };
    let break_up = |found: &regex::Captures| {
        let (start, last) = found[0].split_at(found[0].len() - 1);
        format!("{start}{WORD_JOINER}{last}")
    };
    active.replace_all(text, break_up).into_owned()
}

/// The title, marked if the mock agent stood in for a real one.
pub(crate) fn headline(title: &str, is_mock: bool) -> String {
    format!("{}{}", if is_mock { MOCK_MARK } else { "" }, inert(title))
}

pub(crate) fn commit_message(headline: &str, summary: &str, trailers: &[String]) -> String {
    let body = inert(&text::abridge(summary.trim(), MAX_BODY));
    let parts = [headline, &body, &trailers.join("\n")].map(str::to_owned);
    parts.into_iter().filter(|part| !part.is_empty()).join("\n\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn titles_and_slugs() {
        let long = "word ".repeat(30);
        for (task, wanted, named) in [
            ("fix the date parser", "Fix the date parser", "fix-the-date-parser"),
            ("\n## Add retries:\n\nDetails.", "Add retries", "add-retries"),
            (
                "Make the importer faster. It takes an hour.",
                "Make the importer faster",
                "make-the-importer-faster",
            ),
            (
                "parse_date fails, e.g. on 29 Feb.",
                "parse_date fails, e.g. on 29 Feb",
                "parse-date-fails-e-g-on-29-feb",
            ),
            ("日付を直す", "日付を直す", "task"),
            ("--- !!", "Task", "task"),
            (
                &long,
                &format!("Word{}…", " word".repeat(13)),
                "word-word-word-word-word-word-word-word",
            ),
            (&"é".repeat(100), &format!("{}…", "é".repeat(71)), "task"),
        ] {
            assert_eq!((&*title(task), &*slug_of_title(&title(task))), (wanted, named));
        }
    }

    #[test]
    fn nothing_is_left_for_a_forge_to_act_on() {
        let text = "@ann é@bob fixes #12, GH-3, !4 and o/r#5 https://x.test/o/r/issues/6 [skip ci] a@b.c #tag";
        let wanted = "@|ann é@|bob fixes #|12, GH-|3, !|4 and o/r#|5 https://x.test/o/r/issues/|6 [skip| ci] a@b.c #tag";
        assert_eq!(inert(text).replace(WORD_JOINER, "|"), wanted);
    }
}
