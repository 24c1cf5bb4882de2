//! The patch format that GPT models are trained to write: reading it, and applying it to a text.
//! Does no I/O. An error is a message for the model.

use super::near_miss::near_miss;
use crate::text;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

#[derive(Debug, PartialEq)]
pub(crate) struct FilePatch {
    pub(crate) path: String,
    pub(crate) action: Action,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Add { content: String },
    Delete,
    Update { move_to: Option<String>, hunks: Vec<Hunk> },
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Hunk {
    /// Lines that come before it, such as a class's and a method's first, from its `@@` lines.
    anchors: Vec<String>,
    lines: Vec<Line>,
    is_at_end: bool,
}

#[derive(Debug, PartialEq)]
enum Line {
    Kept(String),
    Removed(String),
    Added(String),
}

pub(crate) fn parse(patch: &str) -> Result<Vec<FilePatch>, String> {
    let mut lines = (1..).zip(patch.lines()).skip_while(|(_, line)| line.trim() != BEGIN);
    lines.next().ok_or(format!("the patch must start with `{BEGIN}`."))?;
    let mut files: Vec<FilePatch> = Vec::new();
    while let Some((number, line)) = lines.next() {
        if line.trim_end() == END {
            if lines.any(|(_, line)| line.starts_with("*** ")) {
                return Err(format!("`{END}` on line {number} is not the end; send one patch."));
            }
            return if files.is_empty() {
                Err("the patch is empty.".to_owned())
            } else {
                Ok(files)
            };
        }
        if let Some(file) = header(line) {
            files.push(file);
            continue;
        }
        let taken = match files.last_mut() {
            Some(file) => file.action.take(line),
            None if line.trim().is_empty() => Ok(()),
            None => Err("`*** Add File: `, `*** Update File: ` or `*** Delete File: `"),
        };
        taken.map_err(|start| {
            let line = text::abridge(line, 80);
            format!("line {number} of the patch, `{line}`, must start with {start}.")
        })?;
    }
    Err(format!("the patch must end with `{END}`."))
}

fn header(line: &str) -> Option<FilePatch> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File:")?;
    let action = match verb {
        "Add" => Action::Add { content: String::new() },
        "Delete" => Action::Delete,
        "Update" => Action::Update { move_to: None, hunks: Vec::new() },
        _ => return None,
    };
    Some(FilePatch { path: path.trim().to_owned(), action })
}

impl Action {
    /// Fails with what the line should have started with.
    fn take(&mut self, line: &str) -> Result<(), &'static str> {
        match self {
            Self::Add { content } if line.is_empty() => content.push('\n'),
            Self::Delete if line.is_empty() => {}
            Self::Add { content } => {
                *content += line.strip_prefix('+').ok_or("`+`, as it is in a new file")?;
                content.push('\n');
            }
            Self::Delete => return Err("`*** `, as a deletion has no lines"),
            Self::Update { move_to, hunks } => match line.strip_prefix("*** Move to:") {
                Some(path) if hunks.is_empty() => *move_to = Some(path.trim().to_owned()),
                _ => add_to_hunks(hunks, line)?,
            },
        }
        Ok(())
    }
}

fn add_to_hunks(hunks: &mut Vec<Hunk>, line: &str) -> Result<(), &'static str> {
    let opening = line.strip_prefix("@@");
    let mut hunk = match hunks.pop_if(|last| opening.is_none() || last.lines.is_empty()) {
        Some(last) => last,
        None if line.is_empty() => return Ok(()),
        None => Hunk::default(),
    };
    let rest = line.get(1..).unwrap_or_default().to_owned();
    match (opening, line.chars().next()) {
        (Some(opening), _) => {
            // A unified diff has line numbers here, and after them only a hint.
            let is_numbered = opening.starts_with(" -") && opening.contains("@@");
            let anchor = opening.trim_end().trim_end_matches("@@").trim();
            hunk.anchors.extend((!is_numbered && !anchor.is_empty()).then(|| anchor.to_owned()));
        }
        (_, None | Some(' ')) => hunk.lines.push(Line::Kept(rest)),
        (_, Some('-')) => hunk.lines.push(Line::Removed(rest)),
        (_, Some('+')) => hunk.lines.push(Line::Added(rest)),
        _ if line.trim_end() == "*** End of File" => hunk.is_at_end = true,
        _ if line.starts_with("\\ No newline") => {}
        _ => return Err("a space, `-`, `+` or `@@`"),
    }
    hunks.push(hunk);
    Ok(())
}

/// `content` with the hunks applied in their order. Its lines end with LF or CRLF, and the result's with LF.
pub(crate) fn apply(content: &str, hunks: &[Hunk]) -> Result<String, String> {
    let old: Vec<&str> = content.lines().collect();
    let mut new: Vec<&str> = Vec::new();
    let mut copied = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        let twins = hunks[index..].iter().filter(|other| other.sought() == hunk.sought()).count();
        let start = hunk.locate(&old, copied, twins).map_err(|why| {
            let near = near_miss(content, &hunk.sought().join("\n")).filter(|_| why.is_missing);
            format!("hunk {} {} {}", index + 1, why.message, near.unwrap_or_default())
        })?;
        new.extend(&old[copied..start]);
        copied = start;
        for line in hunk.body() {
            match line {
                // It may differ from the patch's in its spaces.
                Line::Kept(_) => new.push(old[copied]),
                Line::Added(added) => new.push(added),
                Line::Removed(_) => {}
            }
            copied += usize::from(!matches!(line, Line::Added(_)));
        }
    }
    new.extend(&old[copied..]);
    let has_last_break = !new.is_empty() && (content.is_empty() || content.ends_with('\n'));
    Ok(new.join("\n") + if has_last_break { "\n" } else { "" })
}

struct Unplaced {
    message: String,
    is_missing: bool,
}

impl Hunk {
    /// Without the blank lines that only part it from the next.
    fn body(&self) -> &[Line] {
        let is_blank = |line: &&Line| matches!(line, Line::Kept(text) if text.is_empty());
        let blanks = self.lines.iter().rev().take_while(is_blank).count();
        &self.lines[..self.lines.len() - if self.is_at_end { 0 } else { blanks }]
    }

    /// The lines that the file must have.
    fn sought(&self) -> Vec<&str> {
        let old = self.body().iter().filter_map(|line| match line {
            Line::Kept(text) | Line::Removed(text) => Some(text.as_str()),
            Line::Added(_) => None,
        });
        old.collect()
    }

    /// Where it starts, at `from` or later. `twins` hunks seek the same lines, this one included.
    fn locate(&self, file: &[&str], mut from: usize, twins: usize) -> Result<usize, Unplaced> {
        let mut after_anchors = None;
        for anchor in &self.anchors {
            let is_whole = |line: &&str| line.trim() == anchor;
            let is_start = |line: &&str| line.trim().starts_with(anchor);
            let start = after_anchors.unwrap_or(from);
            let rest = &file[start..];
            match rest.iter().position(is_whole).or_else(|| rest.iter().position(is_start)) {
                // The hunk may repeat this line as its first.
                Some(offset) => (from, after_anchors) = (start + offset, Some(start + offset + 1)),
                // An earlier hunk was in the same function.
                None if file[..start].iter().any(is_start) => {}
                None => {
                    let message = format!("follows `@@ {anchor}`, and the file has no such line.");
                    return Err(Unplaced { message, is_missing: false });
                }
            }
        }
        let sought = self.sought();
        if sought.is_empty() {
            return Ok(after_anchors.filter(|_| !self.is_at_end).unwrap_or(file.len()));
        }
        if self.is_at_end {
            from = from.max(file.len().saturating_sub(sought.len()));
        }
        let places = places_of(&sought, file, from);
        match places[..] {
            [] => {
                let message = if places_of(&sought, file, 0).is_empty() {
                    "does not match the file."
                } else {
                    "matches only earlier in the file; hunks must be in order, and not overlap."
                };
                Err(Unplaced { message: message.to_owned(), is_missing: true })
            }
            [first, second, ..] if after_anchors.is_none() && places.len() > twins => {
                let (first, second) = (first + 1, second + 1);
                let message = format!(
                    "matches {} places (first at lines {first} and {second}). Add lines around it, \
                     or name an earlier line after `@@`.",
                    places.len()
                );
                Err(Unplaced { message, is_missing: false })
            }
            [first, ..] => Ok(first),
        }
    }
}

/// Where `sought` stands exactly, or else but for the spaces that end, or also start, its lines.
fn places_of(sought: &[&str], file: &[&str], from: usize) -> Vec<usize> {
    let views: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
    let mut tries = views.into_iter().map(|view| {
        let fits = |window: &[&str]| window.iter().zip(sought).all(|(a, b)| view(a) == view(b));
        let windows = file.windows(sought.len()).enumerate().skip(from);
        windows.filter(|(_, window)| fits(window)).map(|(start, _)| start).collect::<Vec<_>>()
    });
    tries.find(|places| !places.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn updated(content: &str, hunks: &str) -> Result<String, String> {
        match &parse(&format!("{BEGIN}\n*** Update File: a\n{hunks}\n{END}"))?[0].action {
            Action::Update { hunks, .. } => apply(content, hunks),
            other => Err(format!("{other:?}")),
        }
    }

    #[test]
    fn hunks_go_where_they_were_meant() {
        let two = "def a():\n  x\ndef b(n):\n  x\n";
        for (content, hunks, expected) in [
            ("a\nb\nc\n", " a\n-b\n+B\n c", "a\nB\nc\n"),
            ("a\nb", "@@\n-b\n+B", "a\nB"),
            ("a\n", "-a", ""),
            ("", "+a", "a\n"),
            ("a\n", "@@\n+z", "a\nz\n"),
            ("a\n\nb\n", " a\n\n-b\n+B\n", "a\n\nB\n"),
            ("\ta \nb\n", " a\n-b\n+B", "\ta \nB\n"),
            ("a\nb\n", "@@ -1,2 +1,2 @@ hint\n a\n-b\n\\ No newline at end of file", "a\n"),
            ("x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\n"),
            ("x\nx\n", "-x\n+2\n*** End of File", "x\n2\n"),
            (two, "@@ def b(n):\n-  x\n+  y", "def a():\n  x\ndef b(n):\n  y\n"),
            (two, "@@ def b\n def b(n):\n-  x", "def a():\n  x\ndef b(n):\n"),
            (two, "@@ def a():\n@@ def b\n+  y", "def a():\n  x\ndef b(n):\n  y\n  x\n"),
            ("f:\n1\n2\n", "@@ f:\n-1\n@@ f:\n-2", "f:\n"),
        ] {
            assert_eq!(updated(content, hunks).as_deref(), Ok(expected), "{hunks}");
        }
    }

    #[test]
    fn a_hunk_with_no_sure_place_is_refused() {
        for (content, hunks, complaint) in [
            ("x\nx\n", "-x", "hunk 1 matches 2 places (first at lines 1 and 2)"),
            ("a\nb\n", "-b\n@@\n-a", "hunk 2 matches only earlier"),
            ("total = 1\n", "-total = 2", "The nearest text is:\n1→total = 1"),
            ("a\n", "@@ def f\n-a", "has no such line"),
            ("a\n", "é", "line 3 of the patch, `é`, must start with a space"),
            ("a\n", "-a\n*** End Patch\n*** Begin Patch", "send one patch"),
        ] {
            let error = updated(content, hunks).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::text::tests::seeded())]

        #[test]
        fn a_patch_that_only_keeps_lines_changes_nothing(
            content in "([abé ]{0,2}\n){0,6}",
            hunks in "(( |@@ )[abé ]{0,2}\n|\\*\\*\\* End of File\n|\n){0,6}",
        ) {
            if let Ok(result) = updated(&content, &hunks) {
                prop_assert_eq!(result, content);
            }
        }
    }
}
