//! What a Python project's tools need to have installed.

use itertools::Itertools;
use serde_json::Value;

use super::Tool;
use crate::detect::Role;
use crate::detect::folder::Folder;
use crate::detect::reading::{shell_words, strings_in};

#[rustfmt::skip]
pub(super) const REQUIREMENT_FILES: [&str; 11] = [
    "requirements.txt", "requirements-dev.txt", "requirements-test.txt", "requirements_dev.txt",
    "dev-requirements.txt", "test-requirements.txt", "requirements_test.txt", "requirements/dev.txt",
    "requirements/test.txt", "requirements/tests.txt", "tests/requirements.txt",
];
const FOR_DEVELOPERS: [&str; 4] = ["dev", "test", "tests", "testing"];
/// CI installs these for itself, and no check needs them.
#[rustfmt::skip]
const FOR_CI: &[&str] = &[
    "build", "codecov", "coveralls", "flit", "hatch", "nox", "pdm", "pip", "pipenv", "poetry",
    "pre-commit", "tox", "tox-gh-actions", "tox-uv", "twine", "uv", "virtualenv", "wheel",
];
const MAX_GROUPS: usize = 50;

#[derive(Default)]
pub(super) struct Requirements {
    pub(super) files: Vec<String>,
    /// Such as `mypy==1.8.0`.
    pub(super) packages: Vec<String>,
    pub(super) extras: Vec<String>,
    pub(super) groups: Vec<String>,
    /// The project itself is installed.
    pub(super) has_project: bool,
}

pub(super) struct Manifest(Value);

impl Manifest {
    pub(super) fn of(folder: &Folder) -> Self {
        Self(toml::from_str(&folder.text("pyproject.toml")).unwrap_or_default())
    }

    fn has_extra(&self, name: &str, folder: &Folder) -> bool {
        let in_setup = |file| {
            ["\"", "'"]
                .iter()
                .any(|quote| folder.text(file).contains(&format!("{quote}{name}{quote}:")))
        };
        self.0["project"]["optional-dependencies"].get(name).is_some()
            || in_setup("setup.py")
            || folder
                .text("setup.cfg")
                .split_once("extras_require]")
                .is_some_and(|(_, it)| it.contains(&format!("\n{name} =")))
    }

    pub(super) fn has_programs(&self, folder: &Folder) -> bool {
        self.0["project"].get("scripts").is_some()
            || ["setup.py", "setup.cfg"]
                .iter()
                .any(|it| folder.text(it).contains("console_scripts"))
    }

    /// What the tables of PDM, Hatch and uv list for developers.
    fn for_developers(&self, key: &str) -> Vec<String> {
        let tool = &self.0["tool"];
        let mut lists = Vec::new();
        for name in FOR_DEVELOPERS.into_iter().chain(["default", "hatch-test"]) {
            let environment = &tool["hatch"]["envs"][name];
            lists.push(&environment[key]);
            if key == "dependencies" {
                lists.extend([
                    &environment["extra-dependencies"],
                    &tool["pdm"]["dev-dependencies"][name],
                    &tool["uv"]["dev-dependencies"],
                ]);
            }
        }
        lists
            .into_iter()
            .flat_map(strings_in)
            .filter(|it| !it.contains('{'))
            .map(str::to_owned)
            .collect()
    }

    fn has_group(&self, name: &str) -> bool {
        self.0["dependency-groups"].get(name).is_some()
    }

    /// Those of the groups that they include, too.
    fn in_groups(&self, groups: &[String]) -> Vec<String> {
        let mut groups: Vec<_> = groups.iter().map(String::as_str).collect();
        let mut packages = Vec::new();
        for place in 0..MAX_GROUPS {
            let Some(group) = groups.get(place) else { break };
            let entries = &self.0["dependency-groups"][*group];
            packages.extend(strings_in(entries).into_iter().map(str::to_owned));
            let entries = entries.as_array().into_iter().flatten();
            groups.extend(entries.filter_map(|entry| entry["include-group"].as_str()));
        }
        packages
    }

    /// Whether the tests cannot just import the project from where it is.
    fn needs_installing(&self, folder: &Folder) -> bool {
        let project = &self.0["project"];
        let has_dependencies = !strings_in(&project["dependencies"]).is_empty()
            || strings_in(&project["dynamic"]).contains(&"dependencies")
            || ["setup.py", "setup.cfg"]
                .iter()
                .any(|it| folder.text(it).contains("install_requires"));
        self.is_a_package(folder) && (has_dependencies || folder.has("src"))
    }

    fn is_a_package(&self, folder: &Folder) -> bool {
        self.0.get("project").is_some()
            || self.0.get("build-system").is_some()
            || folder.has("setup.py")
    }
}

/// The package that a requirement names.
pub(super) fn name_in(requirement: &str) -> String {
    let mut parts = requirement.trim().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    parts.next().unwrap_or_default().to_lowercase()
}

impl Requirements {
    /// What the project's automation installs for `tools`, and else what is usual.
    pub(super) fn of(tools: &[&Tool], folder: &Folder, manifest: &Manifest) -> Self {
        let mut all = Self::default();
        for tool in tools {
            let needs = tool.step.map_or(&[][..], |step| &step.needs);
            let mut own = Self::default();
            own.add(needs, folder, manifest);
            let is_hook = tool.step.is_some_and(|step| step.hook.is_some());
            let imports_code =
                matches!(tool.role, Role::Test | Role::TypeCheck) && (!is_hook || needs.is_empty());
            let is_told = !own.files.is_empty()
                || !own.extras.is_empty()
                || !own.groups.is_empty()
                || own.packages.iter().any(|it| name_in(it) == tool.module)
                || own.has_project;
            if imports_code && !is_told {
                own.add_usual(folder, manifest);
            }
            all.has_project |=
                imports_code && (own.has_project || manifest.needs_installing(folder));
            if imports_code {
                all.extras.extend(own.extras);
            }
            all.files.extend(own.files);
            all.packages.extend(own.packages);
            all.groups.extend(own.groups);
        }
        all
    }

    /// Takes what is plain among the `arguments` of pip.
    fn add(&mut self, arguments: &[String], folder: &Folder, manifest: &Manifest) {
        let mut before = "";
        for argument in arguments
            .iter()
            .flat_map(|it| it.strip_prefix("-e").filter(|it| it.starts_with('.')).or(Some(it)))
        {
            match before {
                _ if argument.contains(['$', '{', '`']) || argument.starts_with('-') => {}
                "-r" | "--requirement" => {
                    self.files.extend(folder.first_of(&[argument]).map(str::to_owned))
                }
                "--group" => {
                    self.groups.extend(manifest.has_group(argument).then(|| argument.to_owned()))
                }
                _ if before.starts_with('-')
                    && ![
                        "-e",
                        "--editable",
                        "-U",
                        "--upgrade",
                        "-q",
                        "--user",
                        "--pre",
                        "--system",
                    ]
                    .contains(&before) => {}
                _ if argument == "." || argument.starts_with(".[") => {
                    self.has_project |= manifest.is_a_package(folder);
                    let extras = argument
                        .split(['.', '[', ',', ']'])
                        .map(str::trim)
                        .filter(|it| !it.is_empty());
                    self.extras.extend(extras.map(str::to_owned));
                }
                _ if argument.contains(['/', '*'])
                    || FOR_CI.contains(&name_in(argument).as_str()) => {}
                _ => self.packages.push(argument.to_owned()),
            }
            before = argument;
        }
    }

    fn add_usual(&mut self, folder: &Folder, manifest: &Manifest) {
        let owned = |name: &str| name.to_owned();
        self.packages.extend(manifest.for_developers("dependencies"));
        self.extras.extend(manifest.for_developers("features"));
        self.files.extend(REQUIREMENT_FILES.into_iter().filter(|name| folder.has(name)).map(owned));
        self.extras.extend(
            FOR_DEVELOPERS.into_iter().filter(|name| manifest.has_extra(name, folder)).map(owned),
        );
        self.groups
            .extend(FOR_DEVELOPERS.into_iter().filter(|name| manifest.has_group(name)).map(owned));
    }

    /// As shell text. A module that nothing names gets the version that the project has for it elsewhere.
    pub(super) fn for_pip(&self, tools: &[&Tool], folder: &Folder, manifest: &Manifest) -> String {
        let mut arguments = Vec::new();
        for file in self.files.iter().unique() {
            arguments.extend(["-r".to_owned(), file.clone()]);
        }
        if !self.extras.is_empty() {
            arguments
                .extend(["-e".to_owned(), format!(".[{}]", self.extras.iter().unique().join(","))]);
        } else if self.has_project {
            arguments.extend(["-e".to_owned(), ".".to_owned()]);
        }
        let mut packages = [self.packages.clone(), manifest.in_groups(&self.groups)].concat();
        for module in
            tools.iter().map(|tool| tool.module).filter(|it| !["unittest", "manage"].contains(it))
        {
            if !packages.iter().any(|it| name_in(it) == module) {
                let is_listed = self
                    .files
                    .iter()
                    .any(|file| folder.text(file).lines().any(|it| name_in(it) == module));
                let pin = pin_elsewhere(module, folder, manifest).filter(|_| !is_listed);
                packages.push(pin.unwrap_or_else(|| module.to_owned()));
            }
        }
        // pip refuses two versions of one package.
        packages.sort_by_key(|it| !it.contains("=="));
        let is_new = |it: &String| {
            if it.contains("==") && !it.contains(';') { name_in(it) + "==" } else { it.clone() }
        };
        arguments.extend(packages.into_iter().filter(|it| !it.starts_with('-')).unique_by(is_new));
        shell_words(arguments.iter().map(String::as_str))
    }
}

fn pin_elsewhere(module: &str, folder: &Folder, manifest: &Manifest) -> Option<String> {
    let tables =
        [&manifest.0["dependency-groups"], &manifest.0["project"]["optional-dependencies"]];
    let listed = tables
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|it| it.values())
        .flat_map(strings_in);
    let files = REQUIREMENT_FILES.map(|name| folder.text(name));
    let lines = files
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(|line| line.split(['#', '\\']).next());
    let in_steps = folder.steps.iter().flat_map(|step| &step.needs).map(String::as_str);
    let mut all = listed.chain(lines).chain(in_steps).map(str::trim);
    all.find(|it| name_in(it) == module && it.contains(['=', '<']) && !it.contains(['$', '{']))
        .map(str::to_owned)
}
