//! PHP, with Composer.

use itertools::Itertools;
use serde_json::Value;

use super::folder::Folder;
use super::reading::strings_in;
use super::script::{objection, with_all_that_it_calls};
use super::{Found, Role};

const MANIFEST: &str = "composer.json";
const SCRIPTS: [(Role, &[&str]); 3] = [
    (Role::Lint, &["lint", "cs", "phpcs"]),
    (Role::TypeCheck, &["analyse", "analyze", "phpstan", "psalm"]),
    (Role::Test, &["test", "tests", "phpunit"]),
];
const PHPUNIT_CONFIGS: &[&str] = &["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"];

pub(super) fn find(folder: &Folder) -> Vec<Found> {
    let manifest: Value = serde_json::from_str(&folder.text(MANIFEST)).unwrap_or_default();
    let needs = |package: &str| manifest["require-dev"].get(package).is_some();
    let text_of = |name: &str| Some(strings_in(manifest["scripts"].get(name)?).join("\n"));
    let calls = |text: &str| {
        text.split_whitespace().map(|it| it.trim_start_matches('@').to_owned()).collect_vec()
    };

    let mut found = Vec::new();
    for (role, names) in SCRIPTS {
        let Some(name) = names.iter().find(|name| text_of(name).is_some()) else { continue };
        let step = folder.steps_of(&["composer"]).find(|step| step.has(name));
        if role == Role::Test || step.is_some() || folder.steps.is_empty() {
            let command = format!("composer run-script --timeout=0 {name}");
            let objection = objection(
                &command,
                role,
                &with_all_that_it_calls(name, text_of, calls),
                folder.path,
            );
            found.push(
                Found::new(role, "composer", command, MANIFEST).run_by(step).unless(objection),
            );
        }
    }
    let lacks = |found: &[Found], role| found.iter().all(|it| it.role != role);
    if let Some(config) = folder.first_of(PHPUNIT_CONFIGS).filter(|_| lacks(&found, Role::Test)) {
        let command = if needs("pestphp/pest") {
            "vendor/bin/pest"
        } else if needs("phpunit/phpunit") || folder.has("vendor/bin/phpunit") {
            "vendor/bin/phpunit"
        } else {
            "phpunit"
        };
        let step = folder.mention_of("phpunit").or(folder.mention_of("pest"));
        found.push(Found::new(Role::Test, "phpunit", command, config).run_by(step));
    }
    let phpstan = folder.steps_of(&["phpstan"]).next();
    if phpstan.is_some() && needs("phpstan/phpstan") && lacks(&found, Role::TypeCheck) {
        let command = "vendor/bin/phpstan analyse --no-progress";
        found.push(Found::new(Role::TypeCheck, "phpstan", command, MANIFEST).run_by(phpstan));
    }
    if folder.has(MANIFEST) {
        let install = "composer install --no-interaction --no-progress";
        found.push(Found::new(Role::Install, "composer", install, MANIFEST));
    }
    found
}
