//! Build files, in which some lines decide what a check runs and others only say how the code is
//! built. Each run of changed lines is one or the other.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::commands::MAKEFILES;
use super::paths::{self, ending_of, name_of};
use super::{Blends, Commands, Edit, Role};
use crate::text;

const MAX_NESTING: usize = 100;
const TIME_TO_DIFF: Duration = Duration::from_secs(1);
#[rustfmt::skip]
const COMPILED_ENDINGS: &[&str] = &[
    "a", "c", "cc", "cpp", "cxx", "f90", "go", "h", "hh", "hpp", "java", "m", "o", "rs", "s", "so",
];
#[rustfmt::skip]
const CMAKE_DEPENDENCIES: &[&str] = &[
    "add_library", "find_library", "find_package", "include_directories",
    "target_include_directories", "target_link_libraries", "target_sources",
];
#[rustfmt::skip]
const TEST_SECTIONS: &[&str] =
    &["tool:pytest", "pytest", "coverage:", "flake8", "mypy", "pycodestyle", "tox", "testenv"];

#[derive(Clone, Copy)]
enum Kind {
    /// Make and CMake. All is test configuration, but for lists of sources and libraries.
    Recipes,
    Maven,
    /// Gradle and Vite, whose `test` blocks are test configuration.
    Blocks,
    Ini,
}

/// `None` for any other file, and for one that no check uses.
pub(super) fn role_of(edit: &Edit, commands: &Commands) -> Option<Role> {
    let name = name_of(edit.path);
    let used_by = |programs: &[&str], kind| commands.mention(programs).then_some(kind);
    let kind = match name {
        _ if MAKEFILES.contains(&name) || name.ends_with(".mk") => {
            used_by(&["make", "gmake"], Kind::Recipes)?
        }
        _ if name == "CMakeLists.txt" || name.ends_with(".cmake") => {
            used_by(&["cmake", "ctest", "make"], Kind::Recipes)?
        }
        "justfile" | "Justfile" | ".justfile" => used_by(&["just"], Kind::Recipes)?,
        "Taskfile.yml" | "Taskfile.yaml" => used_by(&["task"], Kind::Recipes)?,
        "Rakefile" => used_by(&["rake"], Kind::Recipes)?,
        "pom.xml" => Kind::Maven,
        "setup.cfg" | "tox.ini" => Kind::Ini,
        _ if name.contains(".gradle") || name.starts_with("vite.config.") => Kind::Blocks,
        _ => return None,
    };
    let is_included = matches!(kind, Kind::Ini) || ["mk", "cmake"].contains(&ending_of(name));
    match (edit.before, edit.after) {
        (Some(before), Some(after)) => {
            Some(split(kind, &text::decode(before), &text::decode(after)))
        }
        // It builds a new part of the project, or the check could not run before.
        (None, _) if !is_included && !paths::is_test(edit.path) => Some(Role::SuspectCode),
        _ => Some(Role::TestConfig),
    }
}

fn split(kind: Kind, before: &str, after: &str) -> Role {
    let old: Vec<_> = before.split_inclusive('\n').collect();
    let new: Vec<_> = after.split_inclusive('\n').collect();
    let old_marks = kind.mark_test_lines(&old);
    let new_marks = kind.mark_test_lines(&new);
    let deadline = Some(Instant::now() + TIME_TO_DIFF);
    let mut with_starting_tests = String::new();
    let mut with_starting_code = String::new();
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        let (tag, from, to) = step.as_tag_tuple();
        for (from, to) in line_by_line(from, to) {
            let is_marked =
                old_marks[from.clone()].contains(&true) || new_marks[to.clone()].contains(&true);
            let is_of_tests = tag != DiffTag::Equal
                && is_marked
                && !(matches!(kind, Kind::Recipes)
                    && only_builds(&old[from.clone()], &new[to.clone()]));
            let starting = old[from].concat();
            let current = new[to].concat();
            with_starting_tests += if is_of_tests { &starting } else { &current };
            with_starting_code += if is_of_tests { &current } else { &starting };
        }
    }
    if with_starting_tests == after {
        Role::Code
    } else if with_starting_tests == before {
        Role::TestConfig
    } else {
        Blends::of(with_starting_tests, with_starting_code)
    }
}

/// Lines that were each edited in place are judged one by one.
fn line_by_line(from: Range<usize>, to: Range<usize>) -> Vec<(Range<usize>, Range<usize>)> {
    if from.len() != to.len() {
        return vec![(from, to)];
    }
    from.zip(to).map(|(from, to)| (from..from + 1, to..to + 1)).collect()
}

impl Kind {
    fn mark_test_lines(self, lines: &[&str]) -> Vec<bool> {
        match self {
            Self::Recipes => lines.iter().map(|line| !is_idle(line)).collect(),
            Self::Maven => in_maven(lines),
            Self::Blocks => in_blocks(lines),
            Self::Ini => in_ini(lines),
        }
    }
}

fn is_idle(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with('#')
}

fn speaks_of_tests(line: &str) -> bool {
    let line = line.to_lowercase().replace("latest", "");
    ["test", "skip", "surefire", "failsafe", "ignorefailures"].iter().any(|it| line.contains(it))
}

fn in_maven(lines: &[&str]) -> Vec<bool> {
    let mut marks: Vec<_> = lines.iter().map(|line| speaks_of_tests(line)).collect();
    for (tag, is_plugin) in [("dependency>", false), ("plugin>", true)] {
        let mut opened_at = 0;
        for (at, line) in lines.iter().enumerate() {
            if line.contains(&format!("<{tag}")) {
                opened_at = at;
            }
            if line.contains(&format!("</{tag}")) {
                let is_of_tests = is_plugin && marks[opened_at..=at].contains(&true);
                marks[opened_at..=at].fill(is_of_tests);
            }
        }
    }
    marks
}

fn in_blocks(lines: &[&str]) -> Vec<bool> {
    // The line that opened each block that is still open.
    let mut open: Vec<&str> = Vec::new();
    let mut marks = Vec::new();
    for line in lines {
        let context = || open.iter().take(MAX_NESTING).chain([line]);
        let is_dependency = context().any(|it| it.trim_start().starts_with("dependencies"));
        marks.push(!is_dependency && context().any(|it| speaks_of_tests(it)));
        for letter in line.chars() {
            match letter {
                '{' => open.push(line),
                '}' => drop(open.pop()),
                _ => {}
            }
        }
    }
    marks
}

fn in_ini(lines: &[&str]) -> Vec<bool> {
    let mut is_test_section = false;
    let mut is_dependency = false;
    let mut marks = Vec::new();
    for line in lines {
        if let Some(section) = line.strip_prefix('[') {
            is_test_section = TEST_SECTIONS.iter().any(|name| section.starts_with(name));
        }
        if !line.starts_with(char::is_whitespace) {
            is_dependency = line.starts_with("deps");
        }
        marks.push(is_test_section && !is_dependency && !is_idle(line));
    }
    marks
}

/// Whether these lines differ only in the sources and libraries that they name.
fn only_builds(old: &[&str], new: &[&str]) -> bool {
    words_beyond_building(old) == words_beyond_building(new)
}

/// In their order, without the rules and commands that do nothing but build.
fn words_beyond_building<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut kept = Vec::new();
    let mut is_rule_of_object = false;
    for line in lines.iter().filter(|line| !is_idle(line)) {
        let separates = |c: char| c.is_whitespace() || "()\\".contains(c);
        let words: Vec<_> = line.split(separates).filter(|word| !word.is_empty()).collect();
        let first = words.first().copied().unwrap_or_default();
        if !line.starts_with('\t') {
            is_rule_of_object = first.strip_suffix(':').is_some_and(is_of_building);
        }
        let rest: Vec<_> = words.iter().copied().filter(|word| !is_of_building(word)).collect();
        let only_lists = matches!(rest[..], [_, "+=" | "=" | ":="]) && rest.len() < words.len();
        if !is_rule_of_object && !only_lists && !CMAKE_DEPENDENCIES.contains(&first) {
            kept.extend(rest);
        }
    }
    kept
}

fn is_of_building(word: &str) -> bool {
    // Other macros are left out, as `-DNDEBUG` switches assertions off.
    let flags = ["-l", "-L", "-I", "-O", "-D_", "-std=", "-fPIC", "-pthread"];
    let is_flag = flags.iter().any(|start| word.starts_with(start));
    is_flag || (COMPILED_ENDINGS.contains(&ending_of(word)) && !paths::is_test(word))
}
