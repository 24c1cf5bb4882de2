//! Rust source, which holds its tests: items under `#[test]` or `#[cfg(test)]`, and doc tests.

use std::collections::BTreeMap;
use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use super::embedded::{Places, with_edits};
use super::{Blends, Edit, Role};

const MAX_NESTING: usize = 32;

/// `None` for any other file, and for one that is not made of Rust's tokens.
pub(super) fn role_of(edit: &Edit) -> Option<Role> {
    if !edit.path.ends_with(".rs") {
        return None;
    }
    let parse = |side| {
        let side: &[u8] = Option::or(side, edit.counterpart).unwrap_or_default();
        Source::parse(str::from_utf8(side).ok()?)
    };
    let before = parse(edit.before)?;
    let after = parse(edit.after)?;
    let with_starting_tests = after.with_tests_of(&before);
    if is_same(&with_starting_tests, after.text) {
        return Some(Role::Code);
    }
    let both_exist = edit.before.is_some() && edit.after.is_some();
    if both_exist && is_same(&with_starting_tests, before.text) {
        return Some(Role::Test);
    }
    Some(Role::Mixed(Blends {
        with_starting_tests: edit.after.map(|_| with_starting_tests.into_bytes()),
        with_starting_code: edit.before.map(|_| before.with_tests_of(&after).into_bytes()),
    }))
}

fn is_same(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}

struct Source<'a> {
    text: &'a str,
    /// By their paths in the file, which is itself `""`.
    modules: BTreeMap<String, Module>,
}

struct Module {
    tests: Vec<Range<usize>>,
    /// Where an item can be added.
    end: usize,
}

impl<'a> Source<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut source = Self { text, modules: BTreeMap::new() };
        let tokens = text.parse().ok();
        let read = tokens.map(|tokens| source.read_module(String::new(), tokens, text.len(), 0));
        // The lexer keeps each text that it has read, until it is told this.
        proc_macro2::extra::invalidate_current_thread_spans();
        read.map(|()| source)
    }

    fn read_module(&mut self, path: String, tokens: TokenStream, end: usize, depth: usize) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut tests = Vec::new();
        for item in tokens.split_inclusive(ends_item) {
            let (Some(first), Some(last)) = (item.first(), item.last()) else { continue };
            // An inner attribute, such as the module's own doc comment, is no part of the item.
            let inner = item
                .chunks(3)
                .take_while(|it| is_punct(it.get(1), '!') && is_punct(it.first(), '#'));
            let own = &item[(inner.count() * 3).min(item.len())..];
            let first = own.first().unwrap_or(first);
            let mut attributes = own.chunks(2).take_while(|pair| is_punct(pair.first(), '#'));
            if attributes.any(|pair| matches!(pair, [_, TokenTree::Group(it)] if marks_test(it))) {
                tests.push(first.span().byte_range().start..last.span().byte_range().end);
            } else if is_punct(Some(first), ';')
                && let Some(test) = tests.last_mut()
                && test.end == first.span().byte_range().start
            {
                // As after `use a::{b}`.
                test.end += 1;
            } else if let [.., TokenTree::Ident(word), name, TokenTree::Group(body)] = item
                && word == "mod"
                && depth < MAX_NESTING
            {
                let end = body.span_close().byte_range().start;
                self.read_module(format!("{path}::{name}"), body.stream(), end, depth + 1);
            }
        }
        self.modules.insert(path, Module { tests, end });
    }

    /// This file's code, with the tests of `other` in place of its own.
    fn with_tests_of(&self, other: &Self) -> String {
        let mut edits = Vec::new();
        for (path, module) in &self.modules {
            let theirs = other.modules.get(path).into_iter().flat_map(|module| &module.tests);
            let mut theirs = theirs.filter_map(|range| other.text.get(range.clone()));
            for range in &module.tests {
                edits.push((range.clone(), theirs.next().unwrap_or_default().to_owned()));
            }
            let added: String = theirs.flat_map(|test| ["\n", test, "\n"]).collect();
            edits.push((module.end..module.end, added));
        }
        let mut their_examples = doc_tests(other.text);
        for (item, own) in doc_tests(self.text) {
            let theirs = their_examples.remove(item).unwrap_or_default();
            let theirs = theirs.into_iter().map(|range| other.text[range].to_owned());
            edits.extend(own.into_iter().zip(theirs));
        }
        with_edits(self.text, edits)
    }
}

fn is_punct(token: Option<&TokenTree>, wanted: char) -> bool {
    matches!(token, Some(TokenTree::Punct(found)) if found.as_char() == wanted)
}

fn ends_item(token: &TokenTree) -> bool {
    is_punct(Some(token), ';')
        || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn marks_test(attribute: &Group) -> bool {
    let text: String = attribute.stream().to_string().split_whitespace().collect();
    let name = text.split(['(', '=']).next().unwrap_or_default();
    let name = name.rsplit("::").next().unwrap_or(name);
    ["test", "rstest", "test_case"].contains(&name)
        || text == "cfg(test)"
        || text.starts_with("cfg(all(test,")
}

/// The code blocks of the doc comments, with their fences. Each is under the start of its item's
/// first line, and those of the module itself are under `""`.
fn doc_tests(text: &str) -> Places<'_> {
    let mut places = Places::new();
    let mut of_next_item = Vec::new();
    let mut opened_at = None;
    let mut at = 0;
    for whole_line in text.split_inclusive('\n') {
        let line = whole_line.trim();
        match ["///", "//!"].iter().find_map(|start| line.strip_prefix(start)) {
            Some(comment) if comment.trim_start().starts_with("```") => match opened_at.take() {
                Some(start) if line.starts_with("//!") => {
                    places.entry("").or_default().push(start..at + whole_line.len());
                }
                Some(start) => of_next_item.push(start..at + whole_line.len()),
                None => opened_at = Some(at),
            },
            Some(_) => {}
            None if of_next_item.is_empty() || line.starts_with(['#', '/']) => opened_at = None,
            None => {
                let item = line.split(['(', '<', '{', '=']).next().unwrap_or(line);
                places.entry(item).or_default().append(&mut of_next_item);
            }
        }
        at += whole_line.len();
    }
    places
}
