//! A run's own copy of the environment variables, and which of them are secret.

mod rewrite;
mod secrets;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use secrets::{Secrets, StreamMask, is_in_words, is_secret, without_logins};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(OsString, OsString)>", into = "Vec<(OsString, OsString)>")]
pub(crate) struct Environment(BTreeMap<OsString, OsString>);

#[derive(Debug, thiserror::Error)]
#[error("the variable {0} is not set; set it, or give a default as ${{{0}:-default}}")]
pub(crate) struct Unset(String);

#[derive(Debug, thiserror::Error)]
#[error("there is no folder for reckon's state; set HOME or RECKON_HOME")]
pub(crate) struct NoHome;

impl Environment {
    pub(crate) fn of_process() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// A variable's value. An empty one counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    pub(crate) fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// The variables whose name and value are text.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)))
    }

    /// A copy with only the variables whose name `keep` accepts.
    pub(crate) fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut copy = self.clone();
        copy.0.retain(|name, _| keep(&name.to_string_lossy()));
        copy
    }

    /// The absolute path that a variable names.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.0.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.path("HOME")
    }

    /// The folder that `variable` names, or else `default` under the home folder.
    pub(crate) fn folder(&self, variable: &str, default: &str) -> Option<PathBuf> {
        self.path(variable).or_else(|| Some(self.home()?.join(default)))
    }

    pub(crate) fn temp(&self) -> PathBuf {
        self.path("TMPDIR").filter(|path| path.is_dir()).unwrap_or_else(|| "/tmp".into())
    }

    /// Where journals and trust records live.
    pub(crate) fn reckon_home(&self) -> Result<PathBuf, NoHome> {
        match self.get("RECKON_HOME") {
            Some(path) => std::path::absolute(path).map_err(|_| NoHome),
            None => Ok(self.folder("XDG_STATE_HOME", ".local/state").ok_or(NoHome)?.join("reckon")),
        }
    }

    /// Where the user's own config lives.
    pub(crate) fn reckon_config(&self) -> Option<PathBuf> {
        Some(self.folder("XDG_CONFIG_HOME", ".config")?.join("reckon"))
    }

    /// `path` made absolute from `cwd`, with a leading `~` as the home folder.
    pub(crate) fn locate(&self, cwd: &Path, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => cwd.join(path),
        }
    }

    /// Replaces each `${VAR}` and `${VAR:-default}`. Any other `$` is text.
    pub(crate) fn expand(&self, mut text: &str) -> Result<String, Unset> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            expanded.push_str(before);
            let Some((name, default, rest)) = reference(after) else {
                expanded.push_str("${");
                text = after;
                continue;
            };
            let set_but_empty = self.0.contains_key(OsStr::new(name)).then_some("");
            let value = self.get(name).or(default).or(set_but_empty);
            expanded.push_str(value.ok_or_else(|| Unset(name.to_owned()))?);
            text = rest;
        }
        Ok(expanded + text)
    }

    pub(crate) fn expand_values(
        &self,
        map: &BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, Unset> {
        map.iter().map(|(name, value)| Ok((name.clone(), self.expand(value)?))).collect()
    }
}

/// Reads `NAME}` or `NAME:-default}`, and returns what follows too.
fn reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (inner, rest) = text.split_once('}')?;
    let (name, default) = match inner.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inner, None),
    };
    // Cursor and VS Code write `${env:NAME}`.
    let name = name.strip_prefix("env:").unwrap_or(name);
    let legal = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    legal.then_some((name, default, rest))
}

impl<N: Into<OsString>, V: Into<OsString>> Extend<(N, V)> for Environment {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, variables: I) {
        for (name, value) in variables {
            self.set(name, value);
        }
    }
}

impl From<Vec<(OsString, OsString)>> for Environment {
    fn from(variables: Vec<(OsString, OsString)>) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl From<Environment> for Vec<(OsString, OsString)> {
    fn from(environment: Environment) -> Self {
        environment.0.into_iter().collect()
    }
}
