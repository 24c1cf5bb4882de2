//! Ruby, with Bundler if there is a Gemfile.

use super::folder::Folder;
use super::reading::shell_words;
use super::{Found, Role};

pub(super) fn find(folder: &Folder) -> Vec<Found> {
    let has_gemfile = folder.has("Gemfile");
    let rakefile = folder.text("Rakefile");
    // As in `bundle config set without docs`.
    let without =
        folder.steps_of(&["bundle", "config"]).find(|step| step.is_exact && step.has("without"));
    let without = without.and_then(|step| step.words.last());
    let before =
        without.map(|groups| format!("BUNDLE_WITHOUT={} ", shell_words([groups.as_str()])));
    let bundle = format!("{}bundle", before.unwrap_or_default());
    let run = |command: &str| {
        if has_gemfile { format!("{bundle} exec {command}") } else { command.to_owned() }
    };

    let rake_step = folder
        .steps_of(&["rake"])
        .find(|step| step.has("test") || step.has("spec") || step.words.len() == 1);
    let rspec_step = folder.steps_of(&["rspec"]).next();
    let has_specs = folder.has(".rspec") || folder.has("spec/spec_helper.rb");
    let rake_tests = ["TestTask", "task :test", "task test:", "task(:test"]
        .iter()
        .any(|it| rakefile.contains(it));
    let mut found = Vec::new();
    if has_specs && (rspec_step.is_some() || !rake_tests) {
        let source = folder.first_of(&[".rspec"]).unwrap_or("spec/spec_helper.rb");
        found.push(
            Found::new(Role::Test, "rspec", run("rspec"), source).run_by(rspec_step.or(rake_step)),
        );
    } else if folder.has("bin/rails") && folder.has("test") {
        found.push(Found::new(Role::Test, "rails", run("rails test"), "bin/rails"));
    } else if rake_tests {
        found.push(Found::new(Role::Test, "rake", run("rake test"), "Rakefile").run_by(rake_step));
    }
    let rubocop = folder.mention_of("rubocop");
    let is_its_gem = folder.text("Gemfile").contains("rubocop")
        || folder.text("Gemfile.lock").contains(" rubocop ");
    if is_its_gem && folder.has(".rubocop.yml") && (rubocop.is_some() || folder.steps.is_empty()) {
        found.push(
            Found::new(Role::Lint, "rubocop", run("rubocop"), ".rubocop.yml").run_by(rubocop),
        );
    }
    if has_gemfile {
        let install = format!("{bundle} check || {bundle} install");
        found.push(Found::new(Role::Install, "bundler", install, "Gemfile"));
    }
    found
}
