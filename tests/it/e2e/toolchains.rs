//! Each toolchain works in the default sandbox, on a fresh HOME and on a used one, and leaves nothing in
//! that HOME for the user's own tools to run.

use std::process::Command;

use serde_json::json;

use super::registry::Registry;
use super::{provided, toolchains_path};
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, bash};

/// All of HOME but reckon's own folders.
const LIST_HOME: &str =
    "cd; find . -name reckon -prune -o -type f -printf '%p %s %T@\\n' -o -type l -print | sort";

/// A project whose test passes while `SOURCE` holds 42.
struct Scene {
    project: Project,
    registry: Registry,
}

impl Scene {
    /// `REGISTRY` in a file stands for the URL of the registry.
    fn new(files: &[(&str, &str)]) -> Self {
        let scene = Self { project: Project::git(&[]), registry: Registry::start() };
        let maven = provided("E2E_MAVEN_REPOSITORY");
        for (name, text) in files {
            let text = text
                .replace("REGISTRY", &scene.registry.url)
                .replace("MAVEN", maven.to_str().unwrap());
            scene.project.write(name, text);
        }
        scene
    }

    fn with_tools<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let url = &self.registry.url;
        let java = format!("-Duser.home={}", self.project.path("../home").display());
        command.env("PATH", toolchains_path()).env("JAVA_TOOL_OPTIONS", java).envs([
            ("GOTOOLCHAIN", "local"),
            ("GOSUMDB", "off"),
            ("GOPROXY", &format!("{url}/go")),
            ("PIP_CONFIG_FILE", "/dev/null"),
            ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
            ("PIP_INDEX_URL", &format!("{url}/pip/")),
            ("UV_DEFAULT_INDEX", &format!("{url}/pip/")),
            ("UV_PYTHON_DOWNLOADS", "never"),
            ("VIRTUALENV_NO_PERIODIC_UPDATE", "1"),
            ("COREPACK_NPM_REGISTRY", &format!("{url}/npm")),
            ("COREPACK_INTEGRITY_KEYS", "0"),
            ("COREPACK_DEFAULT_TO_LATEST", "0"),
            ("COMPOSER_ALLOW_SUPERUSER", "1"),
            ("COMPOSER_DISABLE_NETWORK", "1"),
        ])
    }

    /// Outside reckon.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.with_tools(self.project.command("bash").args(["-ec", script]))
            .finish()
            .exits(0)
            .stdout
            .clone()
    }

    /// Leaves the project as a fresh clone is, after `prepare`, which runs with a HOME of its own.
    fn commit(self, prepare: &str) -> Self {
        self.sh(&format!("cp -a ~ ../scratch; (export HOME=$PWD/../scratch; {prepare}); git add -A; git commit -qm all; git clean -qxfd"));
        self
    }

    fn verify(&self, flags: &[&str]) -> Finished {
        self.with_tools(self.project.reckon(&["verify", "--json"]).args(flags)).finish()
    }

    /// `by_hand` is how the user runs the tests, which fills the HOME.
    fn works(&self, by_hand: &str, source: &str, flags: &[&str]) {
        for is_used in [false, true] {
            println!("the HOME is used: {is_used}");
            if is_used {
                self.sh(&format!(
                    "{by_hand}; git clean -qxfd; chmod -R u+w ~; rm -rf ~/.cache/reckon"
                ));
            }
            let home = self.sh(LIST_HOME);
            let run = self.verify(flags);
            assert_eq!(run.exits(0).outcome()["verified"], true);
            assert_eq!(run.started()["sandbox_enforced"], true);
            assert_eq!(self.sh("git status --short"), "");
            assert_eq!(self.sh(LIST_HOME), home);
        }
        self.sh(&format!("sed -i s/42/413/ {source}"));
        self.verify(flags).exits(4);
    }
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn cargo() {
    let config = "source.crates-io.replace-with = 'local'\nsource.local.registry = 'sparse+REGISTRY/cargo/'\n";
    let scene = Scene::new(&[
        ("../home/.cargo/config.toml", config),
        (".gitignore", "/target\n"),
        ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nanswer = '1'\n"),
        ("src/lib.rs", "#[test]\nfn answers() { assert_eq!(answer::ANSWER, 42); }\n"),
    ])
    .commit("cargo generate-lockfile");
    scene.works("cargo test", "src/lib.rs", &[]);

    // What an earlier run has downloaded needs no network.
    scene.sh("git checkout -q .; rm -rf ~/.cargo/registry/*");
    scene.verify(&[]).exits(0);
    scene.verify(&["--no-network"]).exits(0);

    // What the user has built is not built again, and needs no network.
    scene.sh("git checkout -q .; cargo clean; cargo test");
    for flags in [&[][..], &["--no-network"]] {
        assert_lacks(
            scene.verify(flags).exits(0).texts("check_finished", "output").concat(),
            "Compiling",
        );
    }
}

/// The registry's address is only in the hidden `~/.npmrc`, beside a token.
fn node_project(manager: &str) -> Scene {
    let mut package = json!({ "name": "app", "license": "MIT", "scripts": { "test": "node test.js" }, "dependencies": { "answer": "1" } });
    if !manager.is_empty() {
        package["packageManager"] = manager.into();
    }
    Scene::new(&[
        (
            "../home/.npmrc",
            "registry=REGISTRY/npm/\n//other.test/:_authToken=secret-token\nupdate-notifier=false\naudit=false\n",
        ),
        ("../home/.yarnrc", "registry \"REGISTRY/npm/\"\ndisable-self-update-check true\n"),
        (".gitignore", "node_modules\n"),
        ("package.json", &package.to_string()),
        ("test.js", "require('assert').equal(require('answer'), 42)\n"),
    ])
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn npm_pnpm_yarn_and_bun() {
    for manager in ["npm", "pnpm", "yarn", "bun"] {
        println!("{manager}");
        let install = format!("{manager} install");
        let scene = node_project("").commit(&install);
        scene.works(&install, "test.js", &[]);
        // The agent and the user can each add to what the other has installed.
        let add = format!("{manager} remove answer && {manager} add answer");
        scene.sh(&add);
        scene.verify(&["--verify", &add]).exits(0);
        scene.sh(&add);
    }
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn a_pinned_pnpm_through_corepack() {
    let scene = node_project("pnpm@10.34.10");
    scene.registry.publish_folder("pnpm", &provided("E2E_PNPM_PACKAGE"));
    let check = "--verify=corepack pnpm install --frozen-lockfile && corepack pnpm test";
    scene.commit("pnpm install").works("corepack pnpm install", "test.js", &[check]);
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn pnpm_keeps_its_store_out_of_a_job_and_npm_does_not_wait_for_no_network() {
    let scene = node_project("").commit("pnpm install");
    scene.sh("git branch -M main");
    let mut job = scene.project.job(&["pnpm remove answer && pnpm add answer && pnpm store path"]);
    let job = scene.with_tools(job.args(["--repo=.", "--no-push"])).finish();
    assert_eq!(
        job.delivers(0, "completed")["files_changed"],
        json!(["package.json", "pnpm-lock.yaml"])
    );

    let offline = scene.verify(&["--no-network", "--verify=npm install", "--timeout=60"]);
    assert_has(&offline.exits(4).texts("check_finished", "output")[0], "The network is cut");
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn typescript_with_references() {
    let package = r#"{ "devDependencies": { "typescript": "5" } }"#;
    let scene = Scene::new(&[
        (".npmrc", "registry=REGISTRY/npm/\nupdate-notifier=false\n"),
        (".gitignore", "node_modules\n"),
        ("package.json", package),
        ("tsconfig.json", r#"{ "files": [], "references": [{ "path": "./app.json" }] }"#),
        (
            "app.json",
            r#"{ "compilerOptions": { "composite": true, "lib": ["es5"] }, "files": ["a.ts"] }"#,
        ),
        ("a.ts", "const a: 1 | 0x2a = 42;\n"),
    ]);
    scene.registry.publish_folder("typescript", &provided("E2E_TYPESCRIPT_PACKAGE"));
    scene.commit("true").works("npm install --no-audit", "a.ts", &[]);
}

fn python_project(files: &[(&str, &str)]) -> Scene {
    // It writes a config of its own, as many programs do at their start.
    let test = "import os, unittest, answer\nos.makedirs(os.environ.get('XDG_CONFIG_HOME', '.venv') + '/app', exist_ok=True)\n\
                class T(unittest.TestCase):\n    def test_it(self): self.assertEqual(answer.ANSWER, 42)\n";
    Scene::new(&[&[("test_a.py", test), (".gitignore", ".venv\n.tox\n")], files].concat())
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn pip_and_uv() {
    let by_hand = "python3 -m venv .venv; .venv/bin/pip install answer";
    python_project(&[("requirements.txt", "answer\n")]).commit("true").works(
        by_hand,
        "test_a.py",
        &[],
    );
    let manifest = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['answer']\n";
    python_project(&[("pyproject.toml", manifest)]).commit("uv lock").works(
        "uv sync",
        "test_a.py",
        &[],
    );
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn poetry() {
    let manifest = "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '>=3.8'\nanswer = '1.0.0'\n\
                    [[tool.poetry.source]]\nname = 'local'\nurl = 'REGISTRY/pip/'\n";
    let scene = python_project(&[("pyproject.toml", manifest)]).commit("poetry lock");
    scene.works("poetry install", "test_a.py", &[]);
    // The user's own environment serves, and stays as it is.
    scene.sh("git checkout -q .; git clean -qxfd; poetry install; rm -rf ~/.cache/reckon");
    scene.verify(&["--verify=poetry run python -m unittest && poetry remove answer"]).exits(0);
    scene.sh("poetry run python -m unittest");
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn tox() {
    let ini = "[tox]\nskipsdist = true\n[testenv]\ndeps = answer\ncommands = python -m unittest\n";
    let scene = python_project(&[("tox.ini", ini)]).commit("true");
    scene.works("tox", "test_a.py", &["--verify=tox", "--verify=auto"]);
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn a_hook_of_pre_commit() {
    let config = "repos:\n- repo: local\n  hooks:\n  - { id: a, name: a, language: script, entry: /bin/grep 42, files: source }\n\
                  - repo: HOOKS\n  rev: v1\n  hooks: [{ id: b }]\n";
    let scene = Scene::new(&[
        ("source", "42\n"),
        (
            "../hooks/.pre-commit-hooks.yaml",
            "- { id: b, name: b, language: system, entry: 'true' }",
        ),
    ]);
    scene.project.write(
        ".pre-commit-config.yaml",
        config.replace("HOOKS", scene.project.path("../hooks").to_str().unwrap()),
    );
    scene.sh("cd ../hooks; git init -q; git add -A; git commit -qm a; git tag v1");
    let scene = scene.commit("true");
    scene.sh("PRE_COMMIT_HOME=../scratch pre-commit install");
    let commit = scene
        .with_tools(&mut scene.project.calls(&[bash("echo 42 >> source; git commit -am more")]))
        .finish();
    assert_has(&commit.outputs()[0], "1 file changed");
    scene.works("pre-commit run -a", "source", &["--verify=pre-commit run -a"]);
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn go() {
    let test = "package app\nimport (\"testing\"; \"example.test/answer\")\nfunc TestIt(t *testing.T) { if answer.Answer != 42 { t.Fail() } }\n";
    let scene = Scene::new(&[
        ("go.mod", "module app\n\ngo 1.22\n\nrequire example.test/answer v1.0.0\n"),
        ("a.go", "package app\n"),
        ("a_test.go", test),
    ]);
    scene.commit("go mod tidy; go clean -modcache").works("go mod download", "a_test.go", &[]);
}

const JAVA_TEST: (&str, &str) = (
    "src/test/java/AppTest.java",
    "public class AppTest { @org.junit.Test public void answers() { org.junit.Assert.assertEquals(42, 6 * 7); } }",
);

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn maven() {
    let plugins = ["compiler", "resources", "surefire"].map(|name| {
        let versions = provided("E2E_MAVEN_REPOSITORY")
            .join(format!("org/apache/maven/plugins/maven-{name}-plugin"));
        let version =
            versions.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).min().unwrap();
        format!(
            "<plugin><artifactId>maven-{name}-plugin</artifactId><version>{}</version></plugin>",
            version.display()
        )
    });
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>\
         <properties><maven.compiler.release>8</maven.compiler.release></properties>\
         <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>\
         <build><plugins>{}</plugins></build></project>",
        plugins.concat()
    );
    let settings = "<settings><mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>file://MAVEN</url></mirror></mirrors></settings>";
    let scene = Scene::new(&[("pom.xml", &pom), ("../home/.m2/settings.xml", settings), JAVA_TEST])
        .commit("true");
    scene.works("mvn -q test", JAVA_TEST.0, &[]);
    // The user's downloads serve.
    scene.sh("git checkout -q .; rm -rf ~/.cache/reckon");
    scene.verify(&["--verify=mvn -o -q test"]).exits(0);
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn gradle() {
    let build = "plugins { id 'java' }\nrepositories { maven { url = 'file://MAVEN' } }\ndependencies { testImplementation 'junit:junit:4.x' }\n";
    let scene = Scene::new(&[("build.gradle", build), JAVA_TEST]).commit("true");
    scene.works("gradle --no-daemon --offline help", JAVA_TEST.0, &[]);
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn cmake_just_and_task() {
    let source = ("a.c", "int main(void) { return 42 != 6 * 7; }\n");
    for file in [
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.0)\nproject(a C)\nenable_testing()\nadd_executable(a a.c)\nadd_test(a a)\n",
        ),
        ("justfile", "test:\n  #!/bin/sh\n  cc a.c && ./a.out\n"),
        ("Taskfile.yml", "version: '3'\ntasks:\n  test: cc a.c && ./a.out\n"),
    ] {
        Scene::new(&[file, source]).commit("true").works("true", "a.c", &[]);
    }
}

#[test]
#[ignore = "needs the toolchains: scripts/e2e toolchains"]
fn ruby_and_php() {
    let scene = Scene::new(&[
        ("Gemfile", "gem 'rake'\ngem 'minitest'\n"),
        ("Rakefile", "require 'rake/testtask'\nRake::TestTask.new\n"),
        (
            "test/test_a.rb",
            "require 'minitest/autorun'\nclass T < Minitest::Test\n  def test_it = assert_equal(42, 6 * 7)\nend\n",
        ),
    ]);
    scene.commit("true").works("bundle install --local", "test/test_a.rb", &[]);
    let scene = Scene::new(&[
        (
            "composer.json",
            r#"{ "repositories": [{ "packagist.org": false }], "scripts": { "test": "phpunit ATest.php" } }"#,
        ),
        (
            "ATest.php",
            "<?php class ATest extends PHPUnit\\Framework\\TestCase { function testIt() { $this->assertSame(42, 6 * 7); } }",
        ),
    ]);
    scene.commit("true").works("composer install", "ATest.php", &[]);
}
