//! Asks a program for its version, and compares versions.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use super::output::output_of;
use crate::environment::Environment;
use crate::text;

const DEADLINE: Duration = Duration::from_secs(20);

/// The first three numbers of a version.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Version(pub(crate) [u64; 3]);

impl Version {
    /// The first one in what a program printed, such as `git version 2.39.5 (Apple Git-154)`.
    fn named_in(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Self([numbers.next()??, numbers.next()??, numbers.next()??]))
        })
    }

    /// Whether `text` names an earlier version than this one.
    pub(crate) fn is_after(self, text: &str) -> bool {
        Self::named_in(text).is_some_and(|named| named < self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// The first line that `--version` prints.
pub(crate) async fn version_of(program: &Path, env: &Environment) -> Result<String, String> {
    let env = env.filtered(|name| matches!(name, "PATH" | "HOME"));
    let failed =
        |why: &dyn fmt::Display| format!("`{} --version` failed: {why}", program.display());
    let output = output_of(program, &["--version"], &env, DEADLINE).await;
    let output = output.map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&text::tail(text::lenient(&output.stderr).trim(), 300)));
    }
    Ok(text::head(text::lenient(&output.stdout).lines().next().unwrap_or_default(), 100).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_found_among_other_words() {
        for (text, wanted) in [
            ("git version 2.39.5 (Apple Git-154)", Some([2, 39, 5])),
            ("git version 2.47.0.rc1.12.g0abc", Some([2, 47, 0])),
            ("codex-cli 0.178.0-alpha.2", Some([0, 178, 0])),
            ("0.0.1790142911-g7618fb (released 2026-09-23)", Some([0, 0, 1_790_142_911])),
            ("x86_64 build 7. v1.19.5", Some([1, 19, 5])),
            ("local", None),
            ("1..2 99999999999999999999.1.1", None),
        ] {
            assert_eq!(Version::named_in(text), wanted.map(Version), "{text}");
        }
    }
}
