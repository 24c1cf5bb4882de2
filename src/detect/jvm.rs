//! Maven and Gradle.

use super::automation::Step;
use super::folder::Folder;
use super::{Found, Role};
use crate::files;

const GRADLE_FILES: &[&str] =
    &["build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"];

pub(super) fn find(folder: &Folder) -> Vec<Found> {
    let step = |programs: [&str; 2], goals: &[&str]| -> Option<&Step> {
        let mut steps = folder.steps.iter().filter(|step| programs.contains(&step.program()));
        let skips_tests = |step: &Step| {
            step.line.contains("skipTests") || step.line.contains("test.skip") || step.has("-x")
        };
        steps.find(|step| goals.iter().any(|goal| step.has(goal)) && !skips_tests(step))
    };
    let maven = step(["mvn", "mvnw"], &["test", "package", "verify", "install"]);
    let gradle = step(["gradle", "gradlew"], &["test", "check", "build"]);
    let gradle_file = folder.first_of(GRADLE_FILES);

    let found = if folder.has("pom.xml")
        && (maven.is_some() || gradle.is_none() || gradle_file.is_none())
    {
        // Never `install`, which writes outside the project, and no signing, which needs a key.
        let verifies = maven.is_some_and(|step| step.has("verify") || step.has("install"));
        let goal = if verifies { "-Dgpg.skip verify" } else { "test" };
        let command = format!("{} -B {goal}", program(folder, "mvnw", "mvn"));
        Found::new(Role::Test, "maven", command, "pom.xml").run_by(maven)
    } else if let Some(file) = gradle_file {
        let task = if gradle.is_some_and(|step| !step.has("test")) { "check" } else { "test" };
        let command = format!("{} --console=plain {task}", program(folder, "gradlew", "gradle"));
        Found::new(Role::Test, "gradle", command, file).run_by(gradle)
    } else {
        return Vec::new();
    };
    vec![found]
}

/// The wrapper pins the version.
fn program(folder: &Folder, wrapper: &str, installed: &str) -> String {
    if files::is_program(&folder.path.join(wrapper)) {
        format!("./{wrapper}")
    } else if folder.has(wrapper) {
        format!("bash {wrapper}")
    } else {
        installed.to_owned()
    }
}
