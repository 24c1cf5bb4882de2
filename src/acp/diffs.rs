//! A call's unified diff as an editor wants it: the old and the new text of each place. Pure.

use std::path::Path;

use agent_client_protocol_schema::v1::Diff;

/// A relative path starts from `cwd`.
pub(super) fn hunks_of(unified: &str, cwd: &Path) -> Vec<Diff> {
    let mut diffs = Vec::new();
    let mut name = "";
    let mut is_new = false;
    let mut lines = unified.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        if let Some(old) = line.strip_prefix("--- ") {
            is_new = old.trim_end() == "/dev/null";
        } else if let Some(new) = line.strip_prefix("+++ b/") {
            name = new.trim_end_matches('\n');
        }
        let Some([mut old_left, mut new_left]) = lengths_in(line) else { continue };
        let (mut old, mut new) = (String::new(), String::new());
        while old_left + new_left > 0
            && let Some((mark, mut text)) = lines.next().and_then(|line| line.split_at_checked(1))
        {
            if lines.next_if(|next| next.starts_with('\\')).is_some() {
                text = text.strip_suffix('\n').unwrap_or(text);
            }
            if mark != "+" {
                old += text;
                old_left = old_left.saturating_sub(1);
            }
            if mark != "-" {
                new += text;
                new_left = new_left.saturating_sub(1);
            }
        }
        diffs.push(Diff::new(cwd.join(name), new).old_text(Some(old).filter(|_| !is_new)));
    }
    diffs
}

/// How many old and new lines follow a header such as `@@ -3,2 +3 @@`.
fn lengths_in(header: &str) -> Option<[usize; 2]> {
    let mut ranges = header.strip_prefix("@@ ")?.split(' ');
    let mut length =
        || ranges.next()?.split_once(',').map_or(Some(1), |(_, length)| length.parse().ok());
    Some([length()?, length()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hunk_has_its_file_and_both_sides() {
        let unified = "--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1 @@\n--- note\n kept\n\
                       --- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+end\n\\ No newline at end of file\n";
        let expected = [
            Diff::new("/w/q.sql", "kept\n").old_text("-- note\nkept\n"),
            Diff::new("/w/new", "end"),
        ];
        assert_eq!(hunks_of(unified, Path::new("/w")), expected);
    }
}
