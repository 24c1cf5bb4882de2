//! The patterns of `Read(...)` and `Edit(...)`: as in `.gitignore`, with `//` for the root, `~/` for
//! the home folder, and `/` for the project.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Access;
use crate::config::Rule;
use crate::files;

/// Where a run's patterns start from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Places {
    pub(crate) cwd: PathBuf,
    /// The top of the workspace.
    pub(crate) top: PathBuf,
    pub(crate) home: Option<PathBuf>,
    /// The run's own long outputs, and its skills. No allowlist shuts these out.
    pub(crate) always_readable: Vec<PathBuf>,
}

pub(super) struct PathPattern {
    pub(super) access: Access,
    /// It may match from any of these.
    starts: Vec<PathBuf>,
    glob: GlobMatcher,
    /// It names what is in a folder, and so no file of that name.
    is_for_folders: bool,
}

impl Places {
    /// The absolute path as it is named, with no link followed.
    pub(crate) fn name(&self, from: &Path, written: &str) -> PathBuf {
        let mut named = PathBuf::new();
        for component in self.join(from, written).components() {
            match component {
                Component::ParentDir => _ = named.pop(),
                other => named.push(other),
            }
        }
        named
    }

    pub(super) fn resolve(&self, from: &Path, written: &str) -> PathBuf {
        files::resolve(&self.join(from, written)).unwrap_or_else(|_| self.name(from, written))
    }

    fn join(&self, from: &Path, written: &str) -> PathBuf {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| written.strip_prefix(it));
        match in_home.zip(self.home.as_ref()) {
            Some((rest, home)) => home.join(rest),
            None => from.join(written),
        }
    }

    /// A rule in the one form that Claude Code heeds, and that needs no file to count from.
    pub(super) fn written(&self, rule: &Rule, folder: Option<&Path>) -> String {
        let Some((access, pattern)) = access_of(rule).zip(rule.pattern.as_deref()) else {
            return rule.to_string();
        };
        let tool = if access == Access::Read { "Read" } else { "Edit" };
        let folder = folder.unwrap_or(Path::new(""));
        let name = pattern.trim_start_matches("./").trim_end_matches("/**").trim_end_matches('/');
        let is_absolute = pattern.starts_with("//") || pattern.starts_with("~/");
        if is_absolute || !name.contains('/') || name.starts_with("**/") {
            return format!("{tool}({pattern})");
        }
        format!(
            "{tool}(/{})",
            self.top
                .join(folder)
                .join(pattern.trim_start_matches("./").trim_start_matches('/'))
                .display()
        )
    }

    pub(super) fn show(&self, path: &Path) -> String {
        path.strip_prefix(&self.cwd).unwrap_or(path).display().to_string()
    }
}

impl PathPattern {
    /// A name with no folder before it is denied at any depth, also as `./.env` or `secrets/**`.
    pub(super) fn denying(rule: &Rule, folder: Option<&Path>, places: &Places) -> Option<Self> {
        let project = places.top.join(folder.unwrap_or(Path::new("")));
        let near = vec![project.clone(), places.cwd.clone()];
        Self::new(rule, places, project, near, |_| true)
    }

    /// Only a bare name, such as `*.md`, is allowed at any depth.
    pub(super) fn allowing(rule: &Rule, places: &Places) -> Option<Self> {
        let is_bare = |written: &str| !written.contains('/');
        Self::new(rule, places, places.top.clone(), vec![places.cwd.clone()], is_bare)
    }

    /// A pattern that starts with `/` counts from `project`, and a relative one from each of `near`.
    fn new(
        rule: &Rule,
        places: &Places,
        project: PathBuf,
        near: Vec<PathBuf>,
        may_float: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let access = access_of(rule)?;
        let written = rule.pattern.as_deref()?;
        let (starts, rest, is_anchored) = if let Some(rest) = written.strip_prefix("//") {
            (vec![PathBuf::from("/")], rest, true)
        } else if let Some(rest) = written.strip_prefix("~/") {
            (vec![places.home.clone()?], rest, true)
        } else if let Some(rest) = written.strip_prefix('/') {
            (vec![project], rest, true)
        } else {
            (near, written.trim_start_matches("./"), false)
        };
        let mut name = rest.trim_end_matches("/**").trim_end_matches('/');
        let is_for_folders = name != rest;
        let floats = !is_anchored && !name.contains('/') && may_float(written);
        let mut starts = starts;
        while let Some(above) = name.strip_prefix("../") {
            name = above;
            for start in &mut starts {
                start.pop();
            }
        }
        let name = if matches!(name, "" | ".") { "**" } else { name };
        let compile = |name: &str| {
            let glob = if floats { format!("**/{name}") } else { name.to_owned() };
            GlobBuilder::new(&glob).literal_separator(true).build().ok()
        };
        // One that is no glob, such as `a[1`, is a plain name.
        let glob = compile(name).or_else(|| compile(&globset::escape(name)))?.compile_matcher();
        Some(Self { access, starts, glob, is_for_folders })
    }

    /// Whether it names `path`, or a folder above it.
    pub(super) fn matches(&self, path: &Path) -> bool {
        self.starts.iter().filter_map(|start| files::below(start, path)).any(|below| {
            let mut folders = below.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
            folders.any(|folder| self.glob.is_match(folder))
                || (self.glob.is_match(below) && (!self.is_for_folders || path.is_dir()))
        })
    }

    /// The one path whose reading it is about, if it has no wildcard.
    pub(super) fn only_path(&self) -> Option<PathBuf> {
        let name = self.glob.glob().glob();
        let is_plain = self.access == Access::Read && globset::escape(name) == name;
        is_plain.then(|| self.starts[0].join(name))
    }
}

/// `None` for a rule that is not about paths.
fn access_of(rule: &Rule) -> Option<Access> {
    match rule.tool.as_str() {
        "Read" | "Glob" | "Grep" => Some(Access::Read),
        "Edit" | "Write" => Some(Access::Write),
        _ => None,
    }
}
