//! Finds the `@path` imports in a file of instructions. Pure.

use std::sync::LazyLock;

use itertools::Itertools;
use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

/// Each once, in order. There are none in code or in comments.
pub(super) fn in_markdown(source: &str) -> Vec<String> {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[\s(*])@((?:\\ |[^\s`*])+)").expect("it is valid"));
    if !source.contains('@') {
        return Vec::new();
    }
    let mut prose = source.as_bytes().to_vec();
    for (event, range) in Parser::new(source).into_offset_iter() {
        let is_quoted = match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => true,
            Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => {
                source[range.clone()].starts_with("<!--")
            }
            _ => false,
        };
        if is_quoted {
            prose[range].fill(b' ');
        }
    }
    let prose = String::from_utf8_lossy(&prose);
    let paths = IMPORT.captures_iter(&prose).map(|found| {
        let path = found[1].split('#').next().unwrap_or_default();
        path.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']).replace("\\ ", " ")
    });
    paths.filter(|path| !path.is_empty()).unique().collect()
}

/// Whether it can only be meant as a file. Others may be a person or a package, as in `@types/node`.
pub(super) fn is_surely_a_path(import: &str) -> bool {
    import.ends_with(".md") || ["./", "../", "~/"].iter().any(|start| import.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_stand_in_prose() {
        for (source, expected) in [
            ("@a.md\nSee @docs/b_c_d.md, (@~/e) and **@f**.", "a.md docs/b_c_d.md ~/e f"),
            ("- one\n  - @a.md#part\n\n@my\\ file.md @a.md", "a.md my file.md"),
            ("me@host.test `@a` ``@b``\n```\n@c\n```\n\n    @d\n\n<!--\n@e\n-->\n@ f", ""),
            ("<rules>\n@a.md\n</rules>", "a.md"),
        ] {
            assert_eq!(in_markdown(source).join(" "), expected, "{source}");
        }
    }
}
