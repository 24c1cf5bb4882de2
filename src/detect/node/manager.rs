//! Which package manager a project uses, and whether its packages are installed.

use std::path::PathBuf;

use serde_json::Value;

use super::{MANIFEST, Package};
use crate::detect::folder::Folder;
use crate::detect::reading::text_of;
use crate::detect::{Found, Role, Use, in_folder};
use crate::files;

const LOCKFILES: [(&str, &str); 6] = [
    ("pnpm", "pnpm-lock.yaml"),
    ("yarn", "yarn.lock"),
    ("bun", "bun.lock"),
    ("bun", "bun.lockb"),
    ("npm", "package-lock.json"),
    ("npm", "npm-shrinkwrap.json"),
];
/// A package manager writes one of these when it is through. bun has none.
const RECEIPTS: [&str; 4] =
    [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];

pub(super) struct Manager {
    pub(super) name: &'static str,
    /// Starts each command. It puts the pinned version on the `PATH`, if the installed one will not do.
    pub(super) before: &'static str,
    /// A member of a workspace is installed from further up.
    top: PathBuf,
    levels: usize,
    lockfile: Option<&'static str>,
    is_modern_yarn: bool,
}

impl Manager {
    pub(super) fn of(folder: &Folder, package: &Package) -> Self {
        let mut upwards = files::up_to_workspace(folder.path).enumerate();
        let locked =
            upwards.find(|(_, above)| LOCKFILES.iter().any(|(_, file)| above.join(file).exists()));
        let (levels, top) = locked.unwrap_or((0, folder.path));
        let (named, version) = package.package_manager.split_once('@').unwrap_or_default();
        let present = || LOCKFILES.into_iter().filter(|(_, file)| top.join(file).exists());
        let known = LOCKFILES.into_iter().find(|(name, _)| *name == named).or(present().next());
        let name = known.map_or("npm", |(name, _)| name);

        let is_modern_yarn = name == "yarn"
            && (text_of(&top.join("yarn.lock")).contains("__metadata:")
                || (named == name && !version.starts_with("1.")));
        // pnpm turns into the pinned version by itself, and so does yarn if that lies in the project.
        let cannot_turn = is_modern_yarn && !text_of(&top.join(".yarnrc.yml")).contains("yarnPath");
        let needs_corepack = ["pnpm", "yarn"].contains(&named)
            && (cannot_turn || !folder.is_installed(name))
            && folder.is_installed("corepack");
        let before = if needs_corepack {
            r#"PATH="$(corepack enable --install-directory "$TMPDIR" && echo "$TMPDIR"):$PATH" "#
        } else {
            ""
        };
        let lockfile = present().find(|(of, _)| *of == name).map(|(_, file)| file);
        Self { name, before, top: top.to_owned(), levels, lockfile, is_modern_yarn }
    }

    /// Starts an installed package's program, and never downloads one.
    pub(super) fn exec(&self) -> String {
        let verb = match self.name {
            "npm" => "exec --no --",
            "pnpm" => "exec",
            _ => "run",
        };
        format!("{}{} {verb}", self.before, self.name)
    }

    /// Runs `script` in each member of a workspace that has it.
    pub(super) fn in_each_member(&self, script: &str) -> String {
        match self.name {
            "npm" => format!("npm run {script} --workspaces --if-present"),
            "pnpm" => format!("pnpm -r run {script}"),
            "bun" => format!("bun run --filter '*' {script}"),
            _ if self.is_modern_yarn => format!("yarn workspaces foreach --all run {script}"),
            // yarn 1 would fail at a member that lacks it.
            _ => format!("npm run {script} --workspaces --if-present"),
        }
    }

    pub(super) fn install(&self, folder: &Folder, package: &Package) -> Option<Found> {
        let is_monorepo = package.workspaces.is_some() || folder.has("pnpm-workspace.yaml");
        if !is_monorepo && package.needed().next().is_none() {
            return None;
        }
        let arguments = match (self.name, self.lockfile) {
            ("npm", Some(_)) => "ci --no-audit --no-fund",
            ("npm", None) => "install --no-audit --no-fund --no-package-lock",
            ("yarn", Some(_)) if self.is_modern_yarn => "install --immutable",
            ("yarn", None) if self.is_modern_yarn => "install",
            (_, Some(_)) => "install --frozen-lockfile",
            ("bun", None) => "install --no-save",
            (_, None) => "install --no-lockfile",
        };
        let mut command = format!("{}{} {arguments}", self.before, self.name);
        // `npm ci` would first remove the modules that a person works with.
        if folder.when == Use::Anywhere && self.name == "npm" {
            command = format!("npm ls --all >/dev/null 2>&1 || {command}");
        }
        let command = in_folder(&"../".repeat(self.levels), &command);
        let is_done = folder.when == Use::Now && self.has_installed(folder, package);
        let found =
            Found::new(Role::Install, self.name, command, self.lockfile.unwrap_or(MANIFEST));
        Some(found.unless(is_done.then(|| "the packages are installed already".to_owned())))
    }

    fn has_installed(&self, folder: &Folder, package: &Package) -> bool {
        let modules = self.top.join("node_modules");
        let has = |name: &String| {
            [folder.path, &self.top]
                .iter()
                .any(|it| it.join("node_modules").join(name).join(MANIFEST).exists())
        };
        let lockfile: Value =
            serde_json::from_str(&text_of(&self.top.join("package-lock.json"))).unwrap_or_default();
        let mut locked =
            lockfile["packages"].as_object().into_iter().flatten().filter(|_| self.name == "npm");
        let is_there = |(path, entry): (&String, &Value)| {
            let installed =
                || serde_json::from_str::<Value>(&text_of(&self.top.join(path).join(MANIFEST)));
            let is_package = path.contains("node_modules/") && entry["link"] != true;
            let may_be_missing = !is_package || entry["optional"] == true || entry["peer"] == true;
            may_be_missing || installed().is_ok_and(|it| it["version"] == entry["version"])
        };
        // After a `git pull`, the lockfile is the newer one.
        let time = |path: PathBuf| path.metadata().and_then(|it| it.modified()).ok();
        let locked_at =
            self.lockfile.filter(|_| self.name != "npm").and_then(|it| time(self.top.join(it)));
        let receipts = if self.name == "bun" { &[""][..] } else { &RECEIPTS };
        let is_current = match self.lockfile {
            Some(lockfile @ "pnpm-lock.yaml") => {
                text_of(&modules.join(".pnpm/lock.yaml")) == text_of(&self.top.join(lockfile))
            }
            _ => true,
        };
        let installed_at = receipts.iter().filter_map(|it| time(modules.join(it))).max();
        installed_at.is_some()
            && installed_at >= locked_at
            && is_current
            && package.needed().all(has)
            && locked.all(is_there)
    }
}
