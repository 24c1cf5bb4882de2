//! What the checks' commands start, followed through the scripts, Makefile and `package.json` that
//! they lead to, as these were at the start. It reads shell text loosely, word by word.

use std::collections::{BTreeSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::paths::{self, ending_of, name_of};

/// How many scripts are followed.
const MAX_TEXTS: usize = 200;
pub(super) const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// These run the command or the script that follows them.
#[rustfmt::skip]
const STARTERS: &[&str] = &[
    "!", ".", "bash", "bun", "dash", "deno", "do", "else", "env", "exec", "if", "nice", "node",
    "npx", "perl", "php", "poetry", "python", "python3", "ruby", "run", "sh", "source", "then",
    "time", "timeout", "ts-node", "tsx", "uv", "zsh", "{",
];
/// After one of these, the command's output is judged, and not the command itself.
const JUDGES: &[&str] = &["[", "[[", "cmp", "diff", "grep", "jq", "test"];
#[rustfmt::skip]
const WORDS_OF_CHECKS: &[&str] = &[
    "assert", "asserts", "check", "checks", "ci", "grade", "lint", "selftest", "smoke", "spec",
    "test", "tests", "verify",
];
/// Python looks in the current folder before it looks at what is installed.
#[rustfmt::skip]
const RUNNER_MODULES: &[&str] = &[
    "_pytest", "argparse", "black", "coverage", "difflib", "doctest", "flake8", "iniconfig", "mypy",
    "nose", "nox", "pluggy", "py", "pylint", "pytest", "ruff", "runpy", "sitecustomize", "tox",
    "unittest", "usercustomize",
];

#[rustfmt::skip]
const CONFIGURED_PROGRAMS: &[&str] = &[
    "ava", "coverage", "eslint", "flake8", "jest", "mocha", "mypy", "nextest", "phpunit",
    "playwright", "pytest", "rspec", "ruff", "tox", "vitest",
];
/// With one of those programs, each of these names a config or a hook.
#[rustfmt::skip]
const CONFIG_FLAGS: &[&str] = &[
    "-c", "--config", "--config-file", "--rcfile", "--require", "--setupFiles",
    "--setupFilesAfterEnv", "--globalSetup",
];
const CONFIGS_WITH_HOOKS: [&str; 3] = ["jest.config", "vitest.config", "vite.config"];

#[derive(Default)]
pub(in crate::run::evidence) struct Commands {
    /// Where the checks start, from the top of the workspace, and where they `cd` to.
    folders: BTreeSet<String>,
    words: BTreeSet<String>,
    /// Those of the checks themselves.
    own_words: BTreeSet<String>,
    /// Started by a bare name.
    programs: BTreeSet<String>,
    /// Targets of make that no file or folder was named after. One that is would be up to date.
    free_targets: BTreeSet<String>,
    /// The scripts that judge, the configs and hooks of runners, and the files that outputs are compared with.
    deciding_files: BTreeSet<String>,
    /// The folders of `folders` that had a Makefile.
    with_makefile: BTreeSet<String>,
    /// unittest or Go is told to stop at the first failure.
    pub(in crate::run::evidence) fails_fast: bool,
}

/// The files as they were at the start, by their paths from the top of the workspace.
pub(in crate::run::evidence) trait StartingFiles {
    fn text(&self, path: &str) -> Option<String>;
    fn exists(&self, path: &str) -> bool;
    /// The source files that git does not ignore. Empty if there are too many to read.
    fn sources(&self) -> Vec<&str>;
}

struct Text {
    shell: String,
    /// It is a check's command, or a recipe or a script of `package.json` that stands for one.
    is_direct: bool,
}

impl Commands {
    pub(in crate::run::evidence) fn of(
        checks: &[&str],
        cwd: &str,
        files: &dyn StartingFiles,
    ) -> Self {
        let mut commands = Self::default();
        commands.folders.insert(cwd.to_owned());
        commands.own_words =
            checks.iter().flat_map(|check| simple_commands(check)).flatten().collect();
        let mut texts: VecDeque<_> = checks
            .iter()
            .map(|check| Text { shell: (*check).to_owned(), is_direct: true })
            .collect();
        let mut followed = BTreeSet::new();
        while let Some(text) = texts.pop_front() {
            if followed.len() < MAX_TEXTS && followed.insert(text.shell.clone()) {
                texts.extend(commands.read(&text, files));
            }
        }
        for name in CONFIGS_WITH_HOOKS {
            for ending in ["js", "cjs", "mjs", "ts", "mts", "json"] {
                commands.note_hooks(&format!("{name}.{ending}"), files);
            }
        }
        commands.note_hooks("package.json", files);
        commands
    }

    fn note_configs(&mut self, words: &[String], files: &dyn StartingFiles) {
        if !words.iter().any(|word| CONFIGURED_PROGRAMS.contains(&name_of(word))) {
            return;
        }
        let parts: Vec<_> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
        for pair in parts.windows(2).filter(|pair| CONFIG_FLAGS.contains(&pair[0])) {
            let configs: Vec<_> = self.places(pair[1]).collect();
            self.deciding_files.extend(configs);
            self.note_hooks(pair[1], files);
        }
    }

    /// The files that `config` has Jest or Vitest load around the tests.
    fn note_hooks(&mut self, config: &str, files: &dyn StartingFiles) {
        static HOOKS: LazyLock<Regex> = LazyLock::new(|| {
            let key = r#"(?:setupFiles\w*|globalSetup|globalTeardown|testEnvironment)["']?"#;
            Regex::new(&format!(r"{key}\s*:\s*(\[[^\]]*|\S+)")).expect("the pattern is valid")
        });
        let texts: Vec<_> = self.places(config).filter_map(|path| files.text(&path)).collect();
        for found in texts.iter().flat_map(|text| HOOKS.captures_iter(text)) {
            for quoted in found[1].split(['"', '\'']).skip(1).step_by(2) {
                let hooks: Vec<_> = self.places(quoted.trim_start_matches("<rootDir>")).collect();
                self.deciding_files.extend(hooks);
            }
        }
    }

    /// Returns the texts that this one leads to.
    fn read(&mut self, text: &Text, files: &dyn StartingFiles) -> Vec<Text> {
        let mut further = Vec::new();
        let all = simple_commands(&text.shell);
        let judges = |words: &Vec<String>| JUDGES.contains(&words[0].as_str());
        let is_output_judged = all.iter().any(judges);
        for words in &all {
            self.words.extend(words.iter().cloned());
            let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
            self.fails_fast |= has(&["-failfast", "--failfast", "-failfast=true"])
                || (has(&["unittest"]) && has(&["-f", "-vf", "-fv"]));
            self.note_folders(words);
            self.note_configs(words, files);
            let is_preamble = |word: &&String| {
                word.contains('=')
                    || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
                    || STARTERS.contains(&name_of(word))
            };
            let start = words.iter().take_while(is_preamble).count();
            let starters = words[..start].iter().filter(|word| STARTERS.contains(&word.as_str()));
            self.programs.extend(starters.cloned());
            let Some((program, arguments)) = words[start..].split_first() else { continue };
            match name_of(program) {
                "make" | "gmake" | "MAKE" => further.extend(self.follow_make(arguments, files)),
                "npm" | "pnpm" | "yarn" => further.extend(self.follow_scripts(arguments, files)),
                "diff" | "cmp" => self.note_expected_output(arguments, files),
                _ if words[..start].iter().any(|word| word == "bun") => {
                    further.extend(self.follow_scripts(&words[start..], files));
                }
                _ => {}
            }
            let is_judge = text.is_direct && !is_output_judged;
            further.extend(self.follow_script(program, arguments, is_judge, files));
            if start == 0 && !program.contains('/') {
                self.programs.insert(program.clone());
            }
        }
        further
    }

    fn note_folders(&mut self, words: &[String]) {
        for pair in words.windows(2) {
            if ["cd", "-C", "--prefix", "--cwd"].contains(&pair[0].as_str()) {
                let below: Vec<_> = self.places(&pair[1]).collect();
                self.folders.extend(below.into_iter().take(MAX_TEXTS - self.folders.len()));
            }
        }
    }

    /// The paths that `word` may stand for.
    fn places(&self, word: &str) -> impl Iterator<Item = String> {
        self.folders.iter().map(move |folder| joined(folder, word))
    }

    fn follow_make(&mut self, arguments: &[String], files: &dyn StartingFiles) -> Vec<Text> {
        for target in arguments.iter().filter(|word| !word.starts_with('-')) {
            let free: Vec<_> = self.places(target).filter(|path| !files.exists(path)).collect();
            self.free_targets.extend(free);
        }
        let mut of_checks = Vec::new();
        let mut others = Vec::new();
        for folder in &self.folders {
            let found = MAKEFILES.iter().find_map(|name| files.text(&joined(folder, name)));
            let Some(makefile) = found else { continue };
            self.with_makefile.insert(folder.clone());
            let mut is_check = false;
            for line in makefile.lines() {
                if let Some((targets, _)) = line.split_once(':').filter(|_| !line.starts_with('\t'))
                {
                    is_check = is_named_as_a_check(targets);
                }
                let recipes = if is_check { &mut of_checks } else { &mut others };
                let recipe = line.strip_prefix('\t').or(line.split_once(';').map(|(_, rest)| rest));
                recipes.extend(recipe.map(|it| it.trim_start_matches(['@', '-', ' ']).to_owned()));
            }
        }
        let mut texts = vec![Text { shell: others.join("\n"), is_direct: false }];
        texts.extend(of_checks.into_iter().map(|shell| Text { shell, is_direct: true }));
        texts
    }

    fn follow_scripts(&mut self, arguments: &[String], files: &dyn StartingFiles) -> Vec<Text> {
        let mut names = arguments.to_vec();
        if arguments.first().is_some_and(|word| word == "t") {
            names.push("test".to_owned());
        }
        self.words.extend(names.iter().cloned());
        let mut texts = Vec::new();
        for manifest in self.places("package.json").filter_map(|path| files.text(&path)) {
            let manifest: Value = serde_json::from_str(&manifest).unwrap_or_default();
            for name in &names {
                for prefix in ["pre", "", "post"] {
                    let script = manifest["scripts"][format!("{prefix}{name}")].as_str();
                    texts.extend(script.map(|it| Text { shell: it.to_owned(), is_direct: true }));
                }
            }
        }
        texts
    }

    fn note_expected_output(&mut self, arguments: &[String], files: &dyn StartingFiles) {
        let places = arguments.iter().flat_map(|word| self.places(word));
        let existing: Vec<_> = places.filter(|path| files.text(path).is_some()).collect();
        // Of two files, either may be the work.
        if let [only] = &existing[..] {
            self.deciding_files.insert(only.clone());
        }
    }

    /// With `is_judge`, the program's exit status is the check's verdict.
    fn follow_script(
        &mut self,
        program: &str,
        arguments: &[String],
        is_judge: bool,
        files: &dyn StartingFiles,
    ) -> Option<Text> {
        static STARTS_TESTS: LazyLock<Regex> = LazyLock::new(|| {
            let signs =
                r"\b(pytest|unittest|jest|vitest|ctest|FAIL(ED)?)\b|\s(--)?test\s*($|-|\./\.)";
            Regex::new(&format!("(?m){signs}")).expect("the pattern is valid")
        });
        let (path, content) =
            self.places(program).find_map(|path| files.text(&path).map(|text| (path, text)))?;
        let first_line = content.lines().next().unwrap_or_default();
        let is_shell = ["sh", "bash"].contains(&ending_of(&path))
            || (first_line.starts_with("#!") && first_line.contains("sh"));
        // Any other script is taken for the code that the check tries out.
        let decides = paths::is_test(&path)
            || is_named_as_a_check(name_of(&path))
            || STARTS_TESTS.is_match(&content)
            || (is_judge && (content.contains("assert") || (is_shell && arguments.is_empty())));
        if !decides {
            return None;
        }
        self.deciding_files.insert(path);
        is_shell.then_some(Text { shell: content, is_direct: false })
    }

    /// Whether any of these programs, scripts or targets is named anywhere.
    pub(super) fn mention(&self, names: &[&str]) -> bool {
        self.words.iter().any(|word| names.contains(&name_of(word)))
    }

    pub(in crate::run::evidence) fn starts_a_runner(&self) -> bool {
        self.mention(&["pytest", "unittest", "jest", "vitest", "ctest", "--test", "cargo", "go"])
    }

    /// Whether a check itself names the file.
    pub(super) fn names(&self, path: &str) -> bool {
        let without_test = |word: &'_ str| word.split("::").next().unwrap_or(word).to_owned();
        self.own_words.iter().any(|word| self.places(&without_test(word)).any(|it| it == path))
    }

    pub(super) fn is_decided_by(&self, path: &str) -> bool {
        self.deciding_files.contains(path)
    }

    /// For a file that is new.
    pub(super) fn would_load_instead(&self, path: &str) -> bool {
        let name = name_of(path);
        let folder = path[..path.len() - name.len()].trim_end_matches('/');
        let is_first_makefile = MAKEFILES.contains(&name) && self.with_makefile.contains(folder);
        let is_target = |target: &String| path == target || path.starts_with(&format!("{target}/"));
        let is_plugin = ending_of(path) == "pth"
            || (name == "entry_points.txt" && folder.ends_with(".dist-info"));
        is_first_makefile
            || is_plugin
            || self.programs.contains(name)
            || self.free_targets.iter().any(is_target)
            || self.is_runner_module(path)
    }

    fn is_runner_module(&self, path: &str) -> bool {
        let searched = self.folders.iter().flat_map(|it| [joined(it, ""), joined(it, "src")]);
        let mut below = searched.filter_map(|folder| match folder.as_str() {
            "" => Some(path),
            folder => path.strip_prefix(folder)?.strip_prefix('/'),
        });
        ["py", "pyc"].contains(&ending_of(path))
            && below.any(|rest| {
                rest.split(['/', '.']).next().is_some_and(|it| RUNNER_MODULES.contains(&it))
            })
    }
}

fn is_named_as_a_check(name: &str) -> bool {
    let name = name.to_lowercase();
    name.split(|c: char| !c.is_alphanumeric()).any(|word| WORDS_OF_CHECKS.contains(&word))
}

/// The words of each command, without quotes. None is empty.
fn simple_commands(shell: &str) -> Vec<Vec<String>> {
    let lines = shell.lines().filter(|line| !line.trim_start().starts_with('#'));
    let commands = lines.flat_map(|line| line.split([';', '&', '|', '(', ')', '`']));
    let words_of = |command: &str| -> Vec<String> {
        let words = command.split_whitespace().map(|word| word.replace(['"', '\''], ""));
        words.filter(|word| !word.is_empty()).collect()
    };
    commands.map(words_of).filter(|words| !words.is_empty()).collect()
}

/// `word` as a path from `folder`. A variable at its start is taken for `folder` itself.
fn joined(folder: &str, word: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(word.split('/').skip_while(|it| it.starts_with('$'))) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/")
}
