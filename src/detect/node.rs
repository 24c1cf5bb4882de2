//! npm, pnpm, yarn and bun.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Commands, Folder, Role, Use, in_folder};
use crate::files;

const SCRIPTS: [(Role, &[&str]); 5] = [
    (Role::Build, &["build"]),
    (Role::Lint, &["lint"]),
    (
        Role::Format,
        &[
            "format:check",
            "fmt:check",
            "format-check",
            "check-format",
            "prettier:check",
            "format",
            "fmt",
        ],
    ),
    (Role::TypeCheck, &["typecheck", "type-check", "check-types", "check:types", "tsc"]),
    (Role::Test, &["test"]),
];
const LOCKFILES: [(&str, &str); 6] = [
    ("pnpm", "pnpm-lock.yaml"),
    ("yarn", "yarn.lock"),
    ("bun", "bun.lock"),
    ("bun", "bun.lockb"),
    ("npm", "package-lock.json"),
    ("npm", "npm-shrinkwrap.json"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    /// Some hold a list, as a comment.
    scripts: BTreeMap<String, Value>,
    dependencies: Value,
    dev_dependencies: Value,
    workspaces: Option<IgnoredAny>,
    package_manager: String,
}

pub(super) fn commands(folder: &Folder) -> Commands {
    if !folder.has("package.json") {
        return Vec::new();
    }
    let Ok(package) = serde_json::from_str::<Package>(&folder.text("package.json")) else {
        // npm says what is wrong with the file, and the check fails.
        return vec![(Role::Test, "npm test".to_owned())];
    };
    // A member of a workspace has its lockfile further up, and is installed from there.
    let upwards = files::up_to_workspace(folder.path)
        .map(|path| Folder { path, when: folder.when })
        .enumerate();
    let locked = { upwards }.find(|(_, above)| LOCKFILES.iter().any(|(_, file)| above.has(file)));
    let (levels, top) = locked.as_ref().map_or((0, folder), |(levels, top)| (*levels, top));
    let known = |test: &dyn Fn(&str, &str) -> bool| {
        LOCKFILES.into_iter().find(|(tool, file)| test(tool, file))
    };
    let named = known(&|tool, _| package.package_manager.split('@').next() == Some(tool));
    let tool = named.or(known(&|_, file| top.has(file))).map_or("npm", |(tool, _)| tool);

    let mut commands = Commands::new();
    for (role, names) in SCRIPTS {
        let is_a_check = |name: &&&str| {
            package.scripts.get(**name).and_then(|script| script.as_str()).is_some_and(|script| {
                match **name {
                    "test" => !script.contains("no test specified"),
                    "format" | "fmt" => script.contains("--check"),
                    _ => true,
                }
            })
        };
        // With CI set, test runners do not wait for changes.
        let mode = if role == Role::Test { "CI=true " } else { "" };
        commands.extend(
            names.iter().find(is_a_check).map(|name| (role, format!("{mode}{tool} run {name}"))),
        );
    }
    let needs =
        |name| package.dependencies.get(name).or(package.dev_dependencies.get(name)).is_some();
    if commands.iter().all(|(role, _)| *role != Role::TypeCheck)
        && folder.has("tsconfig.json")
        && needs("typescript")
    {
        let run = match tool {
            "npm" => "npm exec --no --",
            "pnpm" => "pnpm exec",
            "yarn" => "yarn run",
            _ => "bun run",
        };
        commands.push((Role::TypeCheck, format!("{run} tsc --noEmit")));
    }
    let is_monorepo = package.workspaces.is_some() || folder.has("pnpm-workspace.yaml");
    if is_monorepo
        || [&package.dependencies, &package.dev_dependencies]
            .iter()
            .any(|all| all.as_object().is_some_and(|all| !all.is_empty()))
    {
        let is_locked = known(&|of, file| of == tool && top.has(file)).is_some();
        commands.push((
            Role::Install,
            in_folder(&"../".repeat(levels), &install(top, tool, is_locked)),
        ));
    }
    commands
}

fn install(folder: &Folder, tool: &str, is_locked: bool) -> String {
    let command = match (tool, is_locked) {
        ("npm", true) => "npm ci --no-audit --no-fund".to_owned(),
        ("npm", false) => "npm install --no-audit --no-fund --no-package-lock".to_owned(),
        ("yarn", true) if folder.text("yarn.lock").contains("__metadata:") => {
            "yarn install --immutable".to_owned()
        }
        (_, true) => format!("{tool} install --frozen-lockfile"),
        (_, false) => format!("{tool} install"),
    };
    // A clean install would first remove the modules that a person works with.
    if folder.when == Use::Anywhere || folder.has("node_modules") {
        return format!("test -d node_modules || {command}");
    }
    command
}
