//! Python, with uv, Poetry, the project's virtual environment, or one that lasts for the run.

use super::{Commands, Folder, Role, Use};

const REQUIREMENTS: [&str; 6] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
];
const FOR_DEVELOPERS: [&str; 4] = ["dev", "test", "tests", "testing"];
const MAX_LOOKED_AT: usize = 5000;

/// A module to run, and its arguments.
type Tool = (Role, &'static str, String);

pub(super) fn commands(folder: &Folder) -> Commands {
    let settings =
        ["pyproject.toml", "setup.cfg", "tox.ini"].map(|name| folder.text(name)).join("\n");
    let tools: Vec<_> =
        linters(folder, &settings).into_iter().chain(tests(folder, &settings)).collect();
    let (install, python) = environment(folder, &tools);
    let checks = tools
        .iter()
        .map(|(role, module, arguments)| (*role, format!("{python} -m {module}{arguments}")));
    install.map(|command| (Role::Install, command)).into_iter().chain(checks).collect()
}

fn linters(folder: &Folder, settings: &str) -> Vec<Tool> {
    let set = |sections: &[&str]| sections.iter().any(|section| settings.contains(section));
    let uses_ruff = set(&["[tool.ruff"]) || folder.has_any(&["ruff.toml", ".ruff.toml"]);
    let candidates = [
        (Role::Lint, "ruff", " check", uses_ruff),
        (Role::Lint, "flake8", "", set(&["[flake8]"]) || folder.has(".flake8")),
        (
            Role::Format,
            "ruff",
            " format --check",
            set(&["[tool.ruff.format]"])
                || (uses_ruff && folder.automates(&["ruff format", "ruff-format"])),
        ),
        (Role::Format, "black", " --check .", set(&["[tool.black]"])),
        (
            Role::TypeCheck,
            "mypy",
            if set(&["\nfiles =", "\npackages ="]) { "" } else { " ." },
            set(&["[tool.mypy]", "[mypy]"]) || folder.has_any(&["mypy.ini", ".mypy.ini"]),
        ),
        (
            Role::TypeCheck,
            "pyright",
            "",
            set(&["[tool.pyright]"]) || folder.has("pyrightconfig.json"),
        ),
    ];
    let used = candidates.into_iter().filter(|(.., is_used)| *is_used);
    let mut tools: Vec<_> =
        used.map(|(role, module, arguments, _)| (role, module, arguments.to_owned())).collect();
    tools.dedup_by_key(|(role, ..)| *role);
    tools
}

fn tests(folder: &Folder, settings: &str) -> Option<Tool> {
    let walk = ignore::WalkBuilder::new(folder.path)
        .max_depth(Some(4))
        .filter_entry(|entry| {
            !["node_modules", "venv", "site-packages", "vendor", "target"]
                .iter()
                .any(|name| entry.file_name() == *name)
        })
        .build();
    let mut files: Vec<_> = walk
        .flatten()
        .take(MAX_LOOKED_AT)
        .filter(|entry| {
            let stem = entry.file_name().to_str().and_then(|name| name.strip_suffix(".py"));
            stem.is_some_and(|stem| {
                stem.starts_with("test_") || stem.ends_with("_test") || stem == "tests"
            })
        })
        .filter_map(|entry| Some(entry.path().strip_prefix(folder.path).ok()?.to_owned()))
        .collect();
    // A stray script in a project of another language is no test suite.
    if !folder.has_any(&[
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "pytest.ini",
        "tox.ini",
        "requirements.txt",
    ]) {
        let is_other = folder.has_any(&["Cargo.toml", "package.json", "go.mod"]);
        files.retain(|file| {
            !is_other
                && (file.iter().count() == 1
                    || file.starts_with("tests")
                    || file.starts_with("test"))
        });
    }
    let place = files.first()?.parent()?.to_str()?;
    let wants_pytest = settings.contains("pytest")
        || folder.has_any(&["pytest.ini", "conftest.py", "tests/conftest.py"])
        || REQUIREMENTS.iter().any(|name| folder.text(name).contains("pytest"));
    // unittest passes when it finds no test, so it runs only where it will find them all.
    let is_found = |file: &std::path::PathBuf| {
        let text = folder.text(file);
        file.parent() == Some(place.as_ref())
            && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"test"))
            && text.contains("TestCase")
            && !text.lines().any(|line| {
                line.starts_with("def test")
                    || line.starts_with("async def test")
                    || (line.starts_with("class Test") && !line.contains("TestCase"))
            })
    };
    Some(match place {
        _ if folder.has("manage.py") && !wants_pytest => (Role::Test, "manage", " test".to_owned()),
        _ if wants_pytest || !files.iter().all(is_found) => (Role::Test, "pytest", String::new()),
        "" => (Role::Test, "unittest", String::new()),
        "test" | "tests" if folder.has(&format!("{place}/__init__.py")) => {
            (Role::Test, "unittest", String::new())
        }
        "test" | "tests" => (Role::Test, "unittest", format!(" discover -s {place}")),
        _ => (Role::Test, "pytest", String::new()),
    })
}

/// The command that installs, if one is needed, and the one that starts Python.
fn environment(folder: &Folder, tools: &[Tool]) -> (Option<String>, &'static str) {
    if folder.has("uv.lock") {
        return (Some("uv sync --inexact".to_owned()), "uv run --no-sync python");
    }
    if folder.has("poetry.lock") {
        let install = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction";
        return (Some(install.to_owned()), "poetry run python");
    }
    let own = [".venv/bin/python", "venv/bin/python"].into_iter().find(|python| folder.has(python));
    if let Some(python) = own.filter(|_| folder.when == Use::Now) {
        return (None, python);
    }
    let files =
        REQUIREMENTS.iter().filter(|name| folder.has(name)).map(|name| format!("-r {name}"));
    let mut modules: Vec<_> = tools
        .iter()
        .map(|(_, module, _)| *module)
        .filter(|module| !["unittest", "manage"].contains(module))
        .collect();
    modules.dedup();
    let wanted: Vec<_> = files
        .chain(itself(folder))
        .chain(groups(folder))
        .chain(modules.into_iter().map(str::to_owned))
        .collect();
    if wanted.is_empty() {
        return (None, "python3");
    }
    let install = format!(
        r#"python3 -m venv --system-site-packages "$TMPDIR/venv" && "$TMPDIR/venv/bin/python" -m pip install -q {}"#,
        wanted.join(" ")
    );
    (Some(install), r#""$TMPDIR/venv/bin/python""#)
}

/// pip's arguments for the project itself, if its tests cannot just import it from where it is.
fn itself(folder: &Folder) -> Option<String> {
    let manifest = folder.text("pyproject.toml").parse::<toml::Table>().unwrap_or_default();
    let project = |key: &str| manifest.get("project")?.get(key);
    let extras: Vec<_> = FOR_DEVELOPERS
        .into_iter()
        .filter(|name| {
            project("optional-dependencies").is_some_and(|extras| extras.get(name).is_some())
        })
        .collect();
    if !extras.is_empty() {
        return Some(format!("-e '.[{}]'", extras.join(",")));
    }
    let has_dependencies = project("dependencies")
        .and_then(toml::Value::as_array)
        .is_some_and(|list| !list.is_empty());
    let is_a_package = manifest.contains_key("project") || folder.has("setup.py");
    let needs_more = has_dependencies
        || folder.has("src")
        || folder.text("setup.py").contains("install_requires");
    (is_a_package && needs_more).then(|| "-e .".to_owned())
}

/// The requirements in the project's dependency groups for developers, quoted.
fn groups(folder: &Folder) -> Vec<String> {
    let manifest = folder.text("pyproject.toml").parse::<toml::Table>().unwrap_or_default();
    let groups = FOR_DEVELOPERS
        .iter()
        .filter_map(|name| manifest.get("dependency-groups")?.get(name)?.as_array());
    let named =
        groups.flatten().filter_map(toml::Value::as_str).filter(|wanted| !wanted.starts_with('-'));
    named.map(|wanted| format!("'{}'", wanted.replace('\'', "\""))).collect()
}
