//! Go.

use itertools::Itertools;

use super::folder::Folder;
use super::reading::shell_words;
use super::{Found, Role};

const MANIFEST: &str = "go.mod";
/// gofmt exits 0 when it finds unformatted files.
const FORMAT: &str = r#"unformatted=$(find . -name '*.go' -not -path '*/vendor/*' -not -path '*/testdata/*' -exec gofmt -l {} +) && echo "$unformatted" && test -z "$unformatted""#;

pub(super) fn find(folder: &Folder) -> Vec<Found> {
    if !folder.has(MANIFEST) {
        return Vec::new();
    }
    let found = |role, label, command: &str| Found::new(role, label, command, MANIFEST);
    let steps = folder.steps_of(&["go", "test"]);
    let steps: Vec<_> = steps
        .filter(|it| !it.line.contains("-bench") && !it.line.contains("-fuzz"))
        .unique_by(|it| &it.line)
        .collect();
    let test = steps.iter().find(|step| step.has("./...")).or(steps.first()).copied();
    // Several steps may each test a part.
    let covers_all = steps.len() == 1 || test.is_some_and(|step| step.has("./..."));
    // Only what selects tests is taken. `-race` needs a C compiler, and coverage leaves a file.
    let mut arguments = Vec::new();
    let words = test.filter(|step| step.is_exact && covers_all).map_or(&[][..], |step| &step.words);
    for pair in words.windows(2) {
        let word = pair[1].as_str();
        let names_packages =
            word.starts_with('.') && (word.ends_with("...") || folder.path.join(word).is_dir());
        if names_packages || word == "-short" || word.starts_with("-tags") || pair[0] == "-tags" {
            arguments.push(word);
        }
    }
    if !arguments.iter().any(|word| word.starts_with('.')) {
        arguments.push("./...");
    }
    let mut all = vec![
        found(Role::Build, "go", "go build -o /dev/null ./..."),
        found(Role::Test, "go", &format!("go test {}", shell_words(arguments))).run_by(test),
    ];
    if let Some(step) = folder.steps_of(&["go", "vet"]).next() {
        all.push(found(Role::Lint, "vet", "go vet ./...").run_by(Some(step)));
    }
    if let Some(step) = folder.mention_of("gofmt").or(folder.steps_of(&["go", "fmt"]).next()) {
        all.push(found(Role::Format, "gofmt", FORMAT).run_by(Some(step)));
    }
    for (linter, command) in
        [("golangci-lint", "golangci-lint run --fix=false"), ("staticcheck", "staticcheck ./...")]
    {
        let Some(step) = folder.steps_of(&[linter]).next() else { continue };
        let missing = (!folder.is_installed(linter))
            .then(|| format!("the project runs {linter}, which is not installed"));
        all.push(found(Role::Lint, linter, command).run_by(Some(step)).unless(missing));
    }
    all
}
