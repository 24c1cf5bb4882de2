//! npm, pnpm, yarn and bun.

mod manager;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::manager::Manager;
use super::automation::Step;
use super::folder::Folder;
use super::script::{Reach, objection, only_checks, role_of, with_all_that_it_calls};
use super::{Found, Role};
use crate::detect::reading::{shell_words, text_of};
use crate::text::wildcard;

const MANIFEST: &str = "package.json";
/// Where CI names none.
#[rustfmt::skip]
const USUAL: [(Role, &[&str]); 5] = [
    (Role::Build, &["build"]),
    (Role::Lint, &["lint"]),
    (Role::Format, &["format:check", "fmt:check", "format-check", "check-format", "check:format", "prettier:check", "format", "fmt"]),
    (Role::TypeCheck, &["typecheck", "type-check", "check-types", "check:types", "tsc", "types"]),
    (Role::Test, &["test"]),
];
const MAX_LOOKED_AT: usize = 20_000;
const MAX_REFERENCES: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    /// Some hold a list, as a comment.
    scripts: BTreeMap<String, Value>,
    dependencies: Value,
    dev_dependencies: Value,
    workspaces: Option<IgnoredAny>,
    package_manager: String,
    #[serde(skip)]
    folder: PathBuf,
}

impl Package {
    /// `None` if its manifest is no JSON.
    fn in_folder(folder: &Path) -> Option<Self> {
        let package = serde_json::from_str(&text_of(&folder.join(MANIFEST))).ok()?;
        Some(Self { folder: folder.to_owned(), ..package })
    }

    fn needed(&self) -> impl Iterator<Item = &String> {
        let both = [&self.dependencies, &self.dev_dependencies];
        both.into_iter().filter_map(Value::as_object).flat_map(|all| all.keys())
    }

    fn script(&self, name: &str) -> Option<&str> {
        self.scripts.get(name)?.as_str().filter(|text| !text.contains("no test specified"))
    }

    /// With the scripts that run before it, after it and from it.
    fn reach_of(&self, name: &str) -> Reach {
        let with_hooks = |name: &str| {
            self.script(name)?;
            let all =
                ["pre", "", "post"].iter().filter_map(|when| self.script(&format!("{when}{name}")));
            Some(all.collect_vec().join("\n"))
        };
        let calls = |text: &str| {
            let runners =
                ["npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all", "concurrently"];
            let commands = text
                .split(['\n', '&', ';', '|'])
                .filter(|it| runners.iter().any(|runner| it.contains(runner)));
            let patterns = commands
                .flat_map(|it| it.split([' ', '"', '\'']))
                .map(|it| it.trim_start_matches("npm:"))
                .collect_vec();
            let is_called = |name: &&String| patterns.iter().any(|it| wildcard(it, name));
            self.scripts.keys().filter(is_called).cloned().collect()
        };
        with_all_that_it_calls(name, with_hooks, calls)
    }

    /// The script that `step` starts.
    fn started_by<'a>(&self, step: &'a Step) -> Option<&'a str> {
        let words = step.words.iter().map(String::as_str).collect_vec();
        let name = match words[..] {
            ["npm" | "pnpm" | "yarn" | "bun", "run" | "run-script", name, ..] => name,
            ["node", "--run", name, ..] | ["pnpm" | "yarn" | "nr", name, ..] => name,
            ["npm", "test" | "t", ..] => "test",
            _ => return None,
        };
        self.script(name).map(|_| name)
    }

    /// `None` for a formatter that is there to rewrite.
    fn check(&self, name: &str, role: Role, manager: &Manager) -> Option<Found> {
        let reach = self.reach_of(name);
        if role == Role::Format && !name.contains("check") && !only_checks(&reach.text) {
            return None;
        }
        // With CI set, test runners do not wait for changes.
        let mode = if role == Role::Test { "CI=true " } else { "" };
        let plain = format!("{} run {}", manager.name, shell_words([name]));
        let command = format!("{mode}{}{plain}", manager.before);
        Some(Found::new(role, name, command, MANIFEST).unless(objection(
            &plain,
            role,
            &reach,
            &self.folder,
        )))
    }
}

pub(super) fn find(folder: &Folder) -> Vec<Found> {
    if !folder.has(MANIFEST) {
        return Vec::new();
    }
    let Some(package) = Package::in_folder(folder.path) else {
        // npm says what is wrong with the file, and the check fails.
        return vec![Found::new(Role::Test, "npm", "npm test", MANIFEST)];
    };
    let manager = Manager::of(folder, &package);
    let mut found = Vec::new();
    for step in &folder.steps {
        let Some(name) = package.started_by(step) else { continue };
        let role = if name == "check" { Some(Role::Lint) } else { role_of(name) };
        found.extend(
            role.and_then(|role| package.check(name, role, &manager))
                .map(|it| it.run_by(Some(step))),
        );
    }
    let mut found = found.into_iter().unique_by(|it| it.command.clone()).collect_vec();
    let follows_ci = found.iter().any(|it| it.role != Role::Build);
    for (role, names) in USUAL {
        if (role == Role::Test || !follows_ci) && found.iter().all(|it| it.role != role) {
            let mut defined = names.iter().filter(|name| package.script(name).is_some());
            found.extend(defined.find_map(|name| package.check(name, role, &manager)));
        }
    }
    if found.iter().all(|it| it.role != Role::Test) {
        found.extend(
            tests_of_members(folder, &package, &manager).or_else(|| runner_in_ci(folder, &manager)),
        );
    }
    found.extend(type_check(folder, &package, &manager, &found, follows_ci));
    found.extend(manager.install(folder, &package));
    found
}

/// The `test` scripts of a workspace's members.
fn tests_of_members(folder: &Folder, package: &Package, manager: &Manager) -> Option<Found> {
    if package.workspaces.is_none() && !folder.has("pnpm-workspace.yaml") {
        return None;
    }
    let mut walk = ignore::WalkBuilder::new(folder.path);
    let walk = walk.max_depth(Some(4)).filter_entry(|it| it.file_name() != "node_modules").build();
    let manifests = walk
        .flatten()
        .take(MAX_LOOKED_AT)
        .filter(|it| it.depth() > 1 && it.file_name() == MANIFEST);
    let members = manifests.filter_map(|it| Package::in_folder(it.path().parent()?));
    let members = members.filter(|member| member.script("test").is_some()).collect_vec();
    let plain = manager.in_each_member("test");
    let objection = members
        .iter()
        .find_map(|it| objection(&plain, Role::Test, &it.reach_of("test"), &it.folder));
    let found =
        Found::new(Role::Test, "workspace", format!("CI=true {}{plain}", manager.before), MANIFEST);
    (!members.is_empty()).then(|| found.unless(objection))
}

/// A test runner that CI starts with no script.
fn runner_in_ci(folder: &Folder, manager: &Manager) -> Option<Found> {
    folder.steps.iter().filter(|step| step.is_exact).find_map(|step| {
        let words = step.words.iter().map(String::as_str).collect_vec();
        let command = match words[..] {
            ["node", "--test", ..] | ["bun", "test", ..] => shell_words(words),
            ["npx" | "pnpm" | "yarn" | "bunx", "vitest" | "jest" | "mocha" | "ava", ..] => {
                let words = words[1..].iter().copied().filter(|word| *word != "--coverage");
                format!("{} {}", manager.exec(), shell_words(words))
            }
            _ => return None,
        };
        Some(
            Found::new(Role::Test, "node", format!("CI=true {command}"), MANIFEST)
                .run_by(Some(step)),
        )
    })
}

/// TypeScript's own, where no script does the work.
fn type_check(
    folder: &Folder,
    package: &Package,
    manager: &Manager,
    found: &[Found],
    follows_ci: bool,
) -> Option<Found> {
    const CONFIG: &str = "tsconfig.json";
    if !folder.has(CONFIG) || !package.needed().any(|name| name == "typescript") {
        return None;
    }
    let read = |path: &Path| -> Value {
        let file =
            if folder.path.join(path).is_dir() { path.join(CONFIG) } else { path.to_owned() };
        jsonc_parser::parse_to_serde_value(&folder.text(file), &Default::default())
            .unwrap_or_default()
    };
    let config = read(Path::new(CONFIG));
    let references = config["references"].as_array().into_iter().flatten();
    let references = references.filter_map(|it| it["path"].as_str()).collect_vec();
    let tsc = format!("{} tsc", manager.exec());
    let step = folder.mention_of("tsc");
    let scripts = found
        .iter()
        .filter(|it| it.is_check())
        .map(|it| package.reach_of(&it.label).text)
        .join("\n");

    // Given only references, a plain `tsc` checks nothing and passes.
    let command = if config["files"] == serde_json::json!([]) && !references.is_empty() {
        let follows_them = scripts.split(['\n', '&', ';']).any(|it| {
            it.contains("tsc")
                && [" -b", "--build", " -p", "--project"].iter().any(|flag| it.contains(flag))
        });
        if follows_them {
            return None;
        }
        // One that refers to another needs what that one emits.
        let is_chained =
            references.iter().any(|it| read(Path::new(it)).get("references").is_some());
        if is_chained || references.len() > MAX_REFERENCES {
            format!("{tsc} --build")
        } else {
            references
                .iter()
                .map(|it| format!("{tsc} --noEmit -p {}", shell_words([*it])))
                .join(" && ")
        }
    } else if found.iter().all(|it| it.role != Role::TypeCheck) && (!follows_ci || step.is_some()) {
        format!("{tsc} --noEmit")
    } else {
        return None;
    };
    Some(Found::new(Role::TypeCheck, "typescript", command, CONFIG).run_by(step))
}
