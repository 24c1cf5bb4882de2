//! The commands of a `noxfile.py`. That is a program, so only calls with plain strings are understood.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::Step;
use crate::detect::reading::text_of;
use crate::detect::script::role_of;

const FILE: &str = "noxfile.py";

pub(super) fn steps(folder: &Path) -> Vec<Step> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(?:session|s)\.(install|run)\(([^()]*)\)").expect("the pattern is valid")
    });
    let mut steps = Vec::new();
    for function in text_of(&folder.join(FILE)).split("\ndef ").skip(1) {
        let name = function.split('(').next().unwrap_or_default();
        if role_of(name).is_none()
            && !["style", "ruff", "flake8", "black", "pytest"].contains(&name)
        {
            continue;
        }
        let mut needs = Vec::new();
        for call in CALL.captures_iter(function) {
            // Between the quotes and the strings in them, the parts take turns.
            let parts: Vec<_> =
                call[2].split(if call[2].contains('"') { '"' } else { '\'' }).collect();
            let plain = parts.chunks(2).take_while(|pair| !pair[0].contains('='));
            let strings = plain.filter_map(|pair| pair.get(1)).map(|it| (*it).to_owned());
            if &call[1] == "install" {
                needs.extend(strings);
                continue;
            }
            let is_plain = |between: &&str| {
                between.split(',').all(|it| it.trim().is_empty() || it.contains("posargs"))
            };
            let mut step = Step::of_words(strings.collect(), FILE);
            step.is_exact = parts.iter().step_by(2).all(is_plain);
            step.needs.extend(needs.iter().cloned());
            steps.push(step);
        }
    }
    steps
}
