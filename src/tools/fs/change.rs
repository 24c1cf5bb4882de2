//! Stores a changed file, and describes the change.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use super::access::MAX_REWRITE;
use super::encoding;
use super::line_ends::{LineEnds, decode_lines};
use super::replace::replace_file;
use super::splice::Refusal;
use crate::conversation::Unsent;
use crate::files::MIB;
use crate::text;
use crate::tools::{FileAccess, ToolOutput};

/// How much of the diff stands in the result.
const DIFF_IN_TEXT: usize = 2000;

pub(crate) struct Change<'a> {
    pub(crate) path: &'a Path,
    /// `None` for a new file.
    pub(crate) before: Option<&'a [u8]>,
    pub(crate) after: &'a [u8],
    /// Whether the model knows all of the new content.
    pub(crate) known: bool,
}

impl Change<'_> {
    pub(crate) fn store(
        &self,
        workspace: &FileAccess,
        summary: &str,
    ) -> Result<ToolOutput, String> {
        let name = workspace.show(self.path);
        let version = replace_file(self.path, self.after)
            .map_err(|error| format!("cannot write {name}: {error}"))?;
        Ok(self.describe(workspace, summary, version.filter(|_| self.known)))
    }

    /// For a change that has been made. `known_version` is the file's, if the model knows all of it.
    pub(crate) fn describe(
        &self,
        workspace: &FileAccess,
        summary: &str,
        known_version: Option<String>,
    ) -> ToolOutput {
        let diff = workspace.secrets.mask(&self.diff(&workspace.show(self.path))).into_owned();
        let mut output = ToolOutput::text(summary);
        if let (Some(_), Some(start)) = (self.before, diff.find("\n@@")) {
            let hunks = text::abridge(&diff[start..], DIFF_IN_TEXT).into_owned();
            output.result.text += &hunks;
            output.result.unsent = Some(Unsent::Piece(hunks));
        }
        output.diff = Some(text::abridge(&diff, workspace.room).into_owned());
        output.files.push(workspace.touch(self.path, true, known_version));
        output
    }

    fn diff(&self, name: &str) -> String {
        let before = self.before.unwrap_or_default();
        if before.len().max(self.after.len()) as u64 > 8 * MIB {
            return format!("{name} is too large for a diff\n");
        }
        // A change of the line ends themselves must show.
        let has_same_ends = LineEnds::of(before) == LineEnds::of(self.after);
        let decode = if has_same_ends { decode_lines } else { encoding::decode };
        let before_text = decode(before);
        let after_text = decode(self.after);
        let diff = TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_lines(&*before_text, &*after_text);
        let old_name =
            if self.before.is_some() { format!("a/{name}") } else { "/dev/null".to_owned() };
        diff.unified_diff().header(&old_name, &format!("b/{name}")).to_string()
    }
}

/// Why a change to the file `name` was refused, for the model.
pub(crate) fn explain(refusal: &Refusal, name: &str) -> String {
    match refusal {
        Refusal::NotFound => format!("old_string was not found in {name}."),
        Refusal::Ambiguous(count, lines) => {
            let lines: Vec<_> = lines.iter().map(usize::to_string).collect();
            format!(
                "old_string matches {count} places in {name} (first at lines {}). Add surrounding \
                 lines to make it unique, or set replace_all.",
                lines.join(", ")
            )
        }
        Refusal::Unencodable(encoding) => format!(
            "{name} is not UTF-8, and its encoding ({}) lacks a character of the new text. \
             Use other characters, or convert the file first.",
            encoding.name()
        ),
        Refusal::TooLarge => {
            format!("{name} would grow past the limit of {} MiB.", MAX_REWRITE / MIB)
        }
    }
}
