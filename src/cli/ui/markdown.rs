//! Markdown as lines for a terminal. Every line is harmless. Pure.

use std::ops::Range;

use console::{Alignment, Style, measure_text_width, pad_str};
use itertools::Itertools;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::paint::{harmless, paint};
use super::wrap::wrap;

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Blocks that are nested deeper are indented no further.
const MAX_MARGIN: usize = 24;

pub(crate) fn render(source: &str, width: usize, fancy: bool) -> Vec<String> {
    // A JSON answer is data.
    if source.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(source).is_ok()
    {
        return harmless(source).lines().map(str::to_owned).collect();
    }
    let mut writer = Writer { width, fancy, ..Writer::default() };
    for (event, range) in Parser::new_ext(source, OPTIONS).into_offset_iter() {
        let marks = match event {
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => {
                marks_in_name(source, range, 1)
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => {
                marks_in_name(source, range, 2)
            }
            _ => None,
        };
        writer.take(marks.map_or(event, |marks| Event::Text(marks.into())));
    }
    writer.end_line();
    writer.lines
}

/// The `count` marks that open the emphasis at `range`, if they belong to a name such as
/// `__init__.py` or `src/**/*.rs`.
fn marks_in_name(source: &str, range: Range<usize>, count: usize) -> Option<&str> {
    let marks = source.get(range.start..range.start + count)?;
    let before = source[..range.start].trim_end_matches('*');
    let is_in_word = before.ends_with(|it: char| it == '/' || it.is_ascii_alphanumeric());
    (marks == "__" || is_in_word || source[range.start..].starts_with("**/*")).then_some(marks)
}

/// How many bytes of a text that is still growing are blocks which can no longer change.
pub(super) fn settled_length(source: &str) -> usize {
    let mut depth = 0_usize;
    let mut last_start = 0;
    let whole_lines = &source[..source.rfind('\n').map_or(0, |end| end + 1)];
    for (event, range) in Parser::new_ext(whole_lines, OPTIONS).into_offset_iter() {
        if depth == 0 {
            last_start = range.start;
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    source[..last_start].rfind('\n').map_or(0, |end| end + 1)
}

#[derive(Default)]
struct Writer {
    width: usize,
    fancy: bool,
    lines: Vec<String>,
    /// The paragraph or the cell so far.
    text: String,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// For each open list, the number of its next item.
    lists: Vec<Option<u64>>,
    /// For each open link, its target and where its text began.
    links: Vec<(String, usize)>,
    table: Vec<Vec<String>>,
    is_in_code: bool,
    wants_gap: bool,
}

/// What an open item or quote puts before its lines.
struct Margin {
    /// For the first line only.
    marker: Option<String>,
    later: String,
}

impl Writer {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if self.is_in_code => self.text += &text,
            Event::Text(text) | Event::InlineHtml(text) | Event::Html(text) => {
                self.add(&text, self.style())
            }
            Event::Code(code) if self.fancy => self.add(&code, self.style().cyan()),
            Event::Code(code) => self.add(&format!("`{code}`"), self.style()),
            // A model that breaks a line means that.
            Event::SoftBreak | Event::HardBreak => self.text.push('\n'),
            Event::Rule => {
                self.add(&"─".repeat(self.width.min(40)), Style::new().dim());
                self.end_block();
            }
            Event::TaskListMarker(is_done) => self.text += if is_done { "[x] " } else { "[ ] " },
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => {
                self.styles.push(self.style().bold())
            }
            Tag::Emphasis => self.styles.push(self.style().italic()),
            Tag::Strikethrough => self.styles.push(self.style().strikethrough()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.text.len()));
            }
            Tag::CodeBlock(_) => {
                self.end_line();
                self.is_in_code = true;
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.leave_gap();
                self.margins.push(Margin { marker: None, later: "│ ".to_owned() });
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let mut marker = "• ".to_owned();
                if let Some(Some(number)) = self.lists.last_mut() {
                    marker = format!("{number}. ");
                    *number += 1;
                }
                let later = " ".repeat(measure_text_width(&marker));
                self.margins.push(Margin { marker: Some(marker), later });
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        if let TagEnd::Heading(_)
        | TagEnd::Strong
        | TagEnd::TableHead
        | TagEnd::Emphasis
        | TagEnd::Strikethrough = tag
        {
            self.styles.pop();
        }
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Link | TagEnd::Image => {
                let Some((target, start)) = self.links.pop() else { return };
                let shown = console::strip_ansi_codes(self.text.get(start..).unwrap_or_default());
                if shown != target {
                    self.add(&format!(" ({target})"), Style::new().dim());
                }
            }
            TagEnd::CodeBlock => {
                self.is_in_code = false;
                // Not wrapped, so that it can be copied.
                for line in std::mem::take(&mut self.text).lines() {
                    let line = paint(&line.replace('\t', "    "), Style::new().cyan(), self.fancy);
                    self.push_line(&format!("  {line}"));
                }
                self.wants_gap = true;
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                if self.margins.last().is_some_and(|margin| margin.marker.is_some()) {
                    self.push_line("");
                }
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::TableCell => {
                if self.table.is_empty() {
                    self.table.push(Vec::new());
                }
                let cell = std::mem::take(&mut self.text);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::TableHead | TagEnd::TableRow => self.table.push(Vec::new()),
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().cloned().unwrap_or_default()
    }

    /// Each word is painted by itself, so that no colour runs over the end of a line.
    fn add(&mut self, text: &str, style: Style) {
        let paint = |word: &str| {
            if word.is_empty() { String::new() } else { paint(word, style.clone(), self.fancy) }
        };
        self.text += &text.replace('\t', " ").split(' ').map(paint).join(" ");
    }

    fn leave_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) && !self.lines.is_empty() {
            let margin = self.later_margin();
            self.lines.push(margin.trim_end().to_owned());
        }
    }

    fn later_margin(&self) -> String {
        self.margins.iter().flat_map(|margin| margin.later.chars()).take(MAX_MARGIN).collect()
    }

    fn push_line(&mut self, line: &str) {
        self.leave_gap();
        let margins =
            self.margins.iter_mut().map(|it| it.marker.take().unwrap_or_else(|| it.later.clone()));
        let margin: String = margins.collect::<String>().chars().take(MAX_MARGIN).collect();
        self.lines.push(margin + line);
    }

    fn end_line(&mut self) {
        let text = std::mem::take(&mut self.text);
        if text.trim().is_empty() {
            return;
        }
        let room = self.width.saturating_sub(measure_text_width(&self.later_margin()));
        for line in wrap(text.trim_end(), room, "", "") {
            self.push_line(&line);
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    /// One that is too wide becomes a paragraph for each row.
    fn end_table(&mut self) {
        let mut rows = std::mem::take(&mut self.table);
        rows.retain(|row| !row.is_empty());
        let Some((head, body)) = rows.split_first() else { return };
        let width_of = |column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|it: &String| measure_text_width(it))
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..head.len()).map(width_of).collect();
        if body.is_empty() || widths.iter().map(|width| width + 2).sum::<usize>() <= self.width {
            for row in &rows {
                let mut cells = row
                    .iter()
                    .zip(&widths)
                    .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None));
                self.push_line(cells.join("  ").trim_end());
            }
        } else {
            for row in body {
                for (name, cell) in head.iter().zip(row) {
                    for line in wrap(&format!("{name}: {cell}"), self.width, "", "  ") {
                        self.push_line(&line);
                    }
                }
                self.wants_gap = true;
            }
        }
        self.wants_gap = true;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn blocks_become_lines_that_fit() {
        for (source, expected) in [
            (
                "# Title\nSome **bold** words and `code` here.",
                "Title\n\nSome bold words and\n`code` here.",
            ),
            (
                "- one two three four five\n  - inner\n- b\n\nEnd",
                "• one two three four\n  five\n  • inner\n• b\n\nEnd",
            ),
            ("__init__.py\nsrc/**/*.rs\nsrc/**/*.py", "__init__.py\nsrc/**/*.rs\nsrc/**/*.py"),
            ("9. a\n10. b", "9. a\n10. b"),
            ("Say:\n> one two three four five", "Say:\n\n│ one two three four\n│ five"),
            ("```sh\na very long line of code stays\n```", "  a very long line of code stays"),
            ("[a](b.md), <http://c>, Vec<T>", "a (b.md), http://c,\nVec<T>"),
            ("|a|b|\n|-|-|\n|one|2|", "a    b\none  2"),
            ("|a|b|\n|-|-|\n|one two three|four five|", "a: one two three\nb: four five"),
            ("{\"a\": \"*b*\"}", "{\"a\": \"*b*\"}"),
            ("&#27;[2J \u{1b}", "␛[2J ␛"),
        ] {
            assert_eq!(render(source, 20, false).join("\n"), expected, "{source}");
        }
    }

    #[test]
    fn only_the_last_block_is_unsettled() {
        for (source, settled) in [
            ("One\nline", ""),
            ("One\n\nTwo\n", "One\n\n"),
            ("A\n```\nb\n\nc\n", "A\n"),
            ("1. a\n\n2. b\n", ""),
        ] {
            assert_eq!(&source[..settled_length(source)], settled);
        }
    }

    proptest! {
        #![proptest_config(crate::text::tests::seeded())]

        #[test]
        fn no_text_panics_or_reaches_the_terminal_raw(source in "([-*>#|`\\[\\]()é \n\t\u{1b}]|1\\. |\\|-\\|){0,80}", width in 0..30usize) {
            let settled = &source[..settled_length(&source)];
            for text in [&source, settled] {
                let shown = render(text, width, false).concat();
                prop_assert!(!shown.contains(char::from(27)));
            }
        }
    }
}
