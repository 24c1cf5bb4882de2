//! Takes a command line apart with tree-sitter's grammar for bash, the only use of that.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::{Node, Parser};

use super::Access;

/// The parser's time can grow faster than a line does.
const MAX_BYTES: usize = 200_000;
const MAX_COMPOUNDS: usize = 200;

#[derive(Debug, Default)]
pub(super) struct ShellLine {
    /// In the order in which they are written, those in substitutions and compound commands too.
    pub(super) parts: Vec<Part>,
    /// Its pipelines, lists and redirected commands, each as one text.
    pub(super) compounds: Vec<String>,
    /// Nothing in the line can run that is not among them.
    pub(super) is_whole: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    /// Quotes are taken off. Expansions stay as they are written.
    Command {
        assignments: Vec<String>,
        words: Vec<String>,
    },
    Redirection {
        file: String,
        access: Access,
    },
}

impl ShellLine {
    pub(super) fn parse(source: &str) -> Self {
        let whole = source.len();
        let source = crate::text::head(source, MAX_BYTES);
        let mut parser = Parser::new();
        let tree = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok();
        let Some(tree) = tree.and_then(|()| parser.parse(source, None)) else {
            return Self::default();
        };
        let is_whole = !tree.root_node().has_error() && source.len() == whole;
        let mut line = Self { is_whole, ..Self::default() };
        // With no recursion, as a line may be nested to any depth.
        let mut open = vec![(tree.root_node(), "")];
        while let Some((node, parent)) = open.pop() {
            line.take(node, parent, source);
            let inner = children(node).into_iter().rev();
            open.extend(inner.map(|child| (child, node.kind())));
        }
        line
    }

    fn take(&mut self, node: Node, parent: &str, source: &str) {
        let word = |node: &Node| unquoted(&source[node.byte_range()]);
        let assigning = |text: String| Part::Command { assignments: vec![text], words: Vec::new() };
        match node.kind() {
            "command" => {
                let mut inner = children(node);
                inner.retain(|child| !child.kind().ends_with("_redirect"));
                let leading =
                    inner.iter().take_while(|it| it.kind() == "variable_assignment").count();
                let mut assignments: Vec<_> = inner.iter().map(word).collect();
                let words = assignments.split_off(leading);
                self.parts.push(Part::Command { assignments, words });
            }
            "declaration_command" | "unset_command" | "test_command" => {
                let words = children(node).iter().map(word).collect();
                self.parts.push(Part::Command { assignments: Vec::new(), words });
            }
            "variable_assignment" if !matches!(parent, "command" | "declaration_command") => {
                self.parts.push(assigning(word(&node)));
            }
            "for_statement" => {
                let name = node.child_by_field_name("variable");
                self.parts.extend(name.map(|name| assigning(format!("{}=$", word(&name)))));
            }
            "pipeline" | "list" | "redirected_statement"
                if self.compounds.len() < MAX_COMPOUNDS =>
            {
                let texts: Vec<_> =
                    children(node).iter().map(|it| &source[it.byte_range()]).collect();
                self.compounds.push(texts.join(" "));
            }
            "file_redirect" => self.take_redirection(node, source),
            "heredoc_redirect" => {
                let inner = children(node);
                let of_kind = |kind| inner.iter().find(|it| it.kind() == kind);
                let text = |kind| of_kind(kind).map_or("", |node| &source[node.byte_range()]);
                let is_expanded = !text("heredoc_start").contains(['\'', '"', '\\']);
                // The grammar misses some of the substitutions in one.
                self.is_whole &= !(is_expanded && has_substitution(text("heredoc_body")));
            }
            // Bash evaluates the values of variables in these, and those may hold substitutions.
            "arithmetic_expansion" | "c_style_for_statement" | "subscript" | "((" | "@" => {
                self.is_whole = false;
            }
            "word" | "string_content" | "regex" | "extglob_pattern" => {
                self.is_whole &= !has_substitution(&source[node.byte_range()]);
            }
            "raw_string" if parent == "expansion" => self.is_whole = false,
            _ => {}
        }
    }

    fn take_redirection(&mut self, node: Node, source: &str) {
        let inner = children(node);
        let operator = inner.iter().find(|child| !child.is_named()).map_or("", |it| it.kind());
        let mut cursor = node.walk();
        let targets: Vec<_> = node.children_by_field_name("destination", &mut cursor).collect();
        // The grammar takes the arguments after a redirection for more of its targets.
        self.is_whole &= targets.len() <= 1;
        let Some(target) = targets.first().filter(|it| it.kind() != "process_substitution") else {
            return;
        };
        let file = unquoted(&source[target.byte_range()]);
        let is_descriptor = file.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if !(operator.ends_with('&') && is_descriptor) {
            let access = if operator.contains('>') { Access::Write } else { Access::Read };
            self.parts.push(Part::Redirection { file, access });
        }
    }
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

fn unquoted(word: &str) -> String {
    match shlex::split(word).as_deref() {
        Some([only]) => only.clone(),
        _ => word.to_owned(),
    }
}

fn has_substitution(text: &str) -> bool {
    static UNESCAPED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[^\\])(?:\\\\)*(?:`|\$[(\[])").expect("it is valid"));
    UNESCAPED.is_match(text)
}
