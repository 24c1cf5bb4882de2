//! CMake and ctest.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::folder::Folder;
use super::reading::shell_words;
use super::{Found, Role};
use crate::{files, text};

const FILE: &str = "CMakeLists.txt";

/// Many projects of other languages have a `CMakeLists.txt` on the side. So it counts only if CI uses
/// it, or if it `is_only_choice`.
pub(super) fn find(folder: &Folder, is_only_choice: bool) -> Vec<Found> {
    static TEST_SWITCH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\boption\s*\(\s*((\w+_)?(BUILD|ENABLE|WITH)_(UNIT_?)?TEST(S|ING)?)\s")
            .expect("the pattern is valid")
    });
    let lists = folder.text(FILE);
    let lower = lists.to_lowercase();
    let step = folder.steps.iter().find(|step| step.program() == "cmake");
    if !lower.replace(' ', "").contains("project(") || (step.is_none() && !is_only_choice) {
        return Vec::new();
    }
    let mut options: Vec<_> =
        TEST_SWITCH.captures_iter(&lists).map(|it| format!("-D{}=ON", &it[1])).collect();
    let in_ci = step.filter(|step| step.is_exact).into_iter().flat_map(|step| &step.words);
    let is_switch = |word: &&String| {
        word.starts_with("-D") && (word.ends_with("=ON") || word.ends_with("=OFF"))
    };
    let drops_tests = |word: &&String| word.contains("TEST") && word.ends_with("=OFF");
    options.extend(in_ci.filter(is_switch).filter(|word| !drops_tests(word)).cloned());
    let options = shell_words(
        ["cmake", "-S", "."].into_iter().chain(options.iter().map(String::as_str).unique()),
    );

    // Outside the project, which may not ignore a build folder. One for each part of a repository.
    let part = folder.path.strip_prefix(files::workspace_of(folder.path)).unwrap_or(folder.path);
    let part = text::digest(part.as_os_str().as_encoded_bytes());
    let build = format!(r#""${{TMPDIR:-/tmp}}/cmake-{}""#, text::head(&part, 4));
    let command = format!(
        r#"CMAKE_POLICY_VERSION_MINIMUM=3.5 {options} -B {build} && cmake --build {build} -j "$(getconf _NPROCESSORS_ONLN)""#
    );
    let mut found = vec![Found::new(Role::Build, "cmake", command, FILE).run_by(step)];
    if lower.contains("enable_testing")
        || lower.contains("ctest")
        || folder.mention_of("ctest").is_some()
    {
        let command = format!("ctest --test-dir {build} --output-on-failure --no-tests=error");
        found.push(Found::new(Role::Test, "ctest", command, FILE).run_by(step));
    }
    found
}
