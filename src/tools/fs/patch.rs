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

/// The files that a patch names, whether or not the rest of it can be read.
pub(crate) fn paths_in_patch(patch: &str) -> impl Iterator<Item = String> {
    patch.lines().filter_map(header).map(|file| file.path)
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

pub(crate) struct Patched {
    /// Its lines end with LF.
    pub(crate) text: String,
    /// Some hunk could have been meant for another place, or had other indentation.
    pub(crate) is_doubtful: bool,
}

/// Applies the hunks in their order. The lines of `content` end with LF or CRLF.
pub(crate) fn apply(content: &str, hunks: &[Hunk]) -> Result<Patched, String> {
    let old: Vec<&str> = content.lines().collect();
    let mut new: Vec<&str> = Vec::new();
    let mut copied = 0;
    let mut is_doubtful = false;
    let sought: Vec<_> = hunks.iter().map(Hunk::sought).collect();
    for (index, hunk) in hunks.iter().enumerate() {
        let twins = sought[index..].iter().filter(|other| **other == sought[index]).count();
        let place = hunk.locate(&old, copied, twins).map_err(|why| {
            let near =
                if why.is_missing { near_miss(content, &sought[index].join("\n")) } else { None };
            format!("hunk {} {} {}", index + 1, why.message, near.unwrap_or_default())
        })?;
        is_doubtful |= place.is_doubtful;
        new.extend(&old[copied..place.start]);
        copied = place.start;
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
    Ok(Patched { text: new.join("\n") + if has_last_break { "\n" } else { "" }, is_doubtful })
}

struct Place {
    start: usize,
    is_doubtful: bool,
}

struct Unplaced {
    message: String,
    is_missing: bool,
}

const OUT_OF_ORDER: &str = "belongs earlier in the file; hunks must be in order, and not overlap.";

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

    /// The line that its last anchor names. The hunks before it end at `from`.
    fn find_anchor(&self, file: &[&str], from: usize) -> Result<Option<usize>, Unplaced> {
        let mut found: Option<usize> = None;
        for anchor in &self.anchors {
            let is_whole = |at: &usize| file[*at].trim() == anchor;
            let is_start = |at: &usize| file[*at].trim().starts_with(anchor);
            let first = found.map_or(0, |outer| outer + 1);
            // An earlier hunk may have been in the same function.
            let is_open = |at: &usize| is_within(file, *at, from.saturating_sub(1));
            let open = (first..from).rev().find(is_start).filter(is_open);
            let mut later = first.max(from)..file.len();
            let next =
                open.or_else(|| later.clone().find(is_whole)).or_else(|| later.find(is_start));
            found = Some(next.ok_or_else(|| {
                let message = match (0..from).find(is_start) {
                    Some(_) => OUT_OF_ORDER.to_owned(),
                    None => format!("follows `@@ {anchor}`, and the file has no such line there."),
                };
                Unplaced { message, is_missing: false }
            })?);
        }
        Ok(found)
    }

    /// Where it starts, at `from` or later. `twins` hunks seek the same lines, this one included.
    fn locate(&self, file: &[&str], mut from: usize, twins: usize) -> Result<Place, Unplaced> {
        let anchor = self.find_anchor(file, from)?;
        let sought = self.sought();
        if sought.is_empty() {
            let anchor = anchor.filter(|_| !self.is_at_end);
            let start = anchor.map_or(file.len(), |line| from.max(line + 1));
            return Ok(Place { start, is_doubtful: !file.is_empty() });
        }
        // The hunk may repeat its anchor as its first line.
        from = from.max(anchor.unwrap_or(0));
        if self.is_at_end {
            from = from.max(file.len().saturating_sub(sought.len()));
        }
        let places = places_of(&sought, file, from);
        match places[..] {
            [] => {
                let is_nowhere = places_of(&sought, file, 0).is_empty();
                let message = if is_nowhere { "does not match the file." } else { OUT_OF_ORDER };
                Err(Unplaced { message: message.to_owned(), is_missing: true })
            }
            [first, second, ..] if anchor.is_none() && places.len() > twins => {
                let (first, second) = (first + 1, second + 1);
                let message = format!(
                    "matches {} places (first at lines {first} and {second}). Add lines around it, \
                     or name an earlier line after `@@`.",
                    places.len()
                );
                Err(Unplaced { message, is_missing: false })
            }
            [start, ..] => {
                let is_doubtful = places.len() > twins
                    || !file[start..].starts_with(&sought)
                    || anchor.is_some_and(|anchor| !is_within(file, anchor, start));
                Ok(Place { start, is_doubtful })
            }
        }
    }
}

/// Whether, by its indentation, the block that starts at line `opening` goes on to line `at`.
fn is_within(file: &[&str], opening: usize, at: usize) -> bool {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let starts_another = |line: &&str| {
        depth(line) <= depth(file[opening]) && line.trim_start().starts_with(char::is_alphabetic)
    };
    !file.iter().take(at + 1).skip(opening + 1).any(starts_another)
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

    const THREE: &str = "def a():\n  x\ndef b():\n  y\ndef c():\n  x\n";

    fn updated(content: &str, hunks: &str) -> Result<String, String> {
        patched(content, hunks).map(|patched| patched.text)
    }

    fn patched(content: &str, hunks: &str) -> Result<Patched, String> {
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
            ("f:\n 1\n 2\n", "@@ f:\n- 1\n@@ f:\n- 2", "f:\n"),
        ] {
            assert_eq!(updated(content, hunks).as_deref(), Ok(expected), "{hunks}");
        }
    }

    #[test]
    fn a_hunk_with_no_sure_place_is_refused() {
        for (content, hunks, complaint) in [
            ("x\nx\n", "-x", "hunk 1 matches 2 places (first at lines 1 and 2)"),
            ("a\nb\n", "-b\n@@\n-a", "hunk 2 belongs earlier"),
            (THREE, "@@ def b():\n-  y\n@@ def a():\n-  x", "hunk 2 belongs earlier"),
            (THREE, "@@ def b():\n-  y\n@@ def a():\n+  z", "hunk 2 belongs earlier"),
            ("total = 1\n", "-total = 2", "The nearest text is:\n1→total = 1"),
            ("a\n", "@@ def f\n-a", "has no such line"),
            ("a\n", "é", "line 3 of the patch, `é`, must start with a space"),
            ("a\n", "-a\n*** End Patch\n*** Begin Patch", "send one patch"),
        ] {
            let error = updated(content, hunks).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }

    #[test]
    fn a_place_that_may_not_have_been_meant_is_doubtful() {
        for (hunks, is_doubtful) in [
            ("-  y", false),
            ("@@ def c():\n-  x", false),
            ("-y", true),
            ("@@ def b():\n-  x", true),
            ("@@ def\n-  x", true),
            ("+z", true),
        ] {
            assert_eq!(patched(THREE, hunks).unwrap().is_doubtful, is_doubtful, "{hunks}");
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
