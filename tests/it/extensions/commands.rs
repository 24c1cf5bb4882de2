//! `reckon run "/name args"`.

use super::{converse, first_request, trust};
use crate::support::delegation::prompt_of;
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn a_command_or_a_skill_is_expanded() {
    let project = Project::git(&[
        (".claude/commands/fix.md", "---\nargument-hint: [a] [b]\n---\nFix $0 in $1: $ARGUMENTS"),
        (".claude/commands/git/tidy.md", "Tidy up."),
        (".claude/commands/both.md", "The command."),
        (".claude/skills/both/SKILL.md", "---\ndescription: d\n---\nThe skill."),
        (".claude/skills/quiet/SKILL.md", "---\ndescription: d\nuser-invocable: false\n---\nNo."),
        ("../home/.claude/commands/mine.md", "Mine: !`echo ran`"),
        ("note.txt", "a note"),
    ]);
    for (prompt, expected, warning) in [
        ("/fix #12 \"a b\"", "Fix #12 in a b: #12 \"a b\"", ""),
        ("/git:tidy", "Tidy up.", ""),
        (" /tidy\nnow", "Tidy up.\n\nARGUMENTS: now", ""),
        ("/both", "The skill.", ""),
        ("/mine", "Mine: ran", ""),
        ("/etc/hosts is wrong", "/etc/hosts is wrong", ""),
        (
            "/fixx it",
            "/fixx it",
            "/fixx is no command and no skill, so the agent gets the prompt as it is; did you mean /fix?",
        ),
        (
            "/quiet",
            "/quiet",
            "/quiet is no command and no skill, so the agent gets the prompt as it is",
        ),
    ] {
        let (run, requests) = converse(&project, &["run", prompt], Vec::new());
        assert!(
            prompt_of(&requests[0]).ends_with(expected),
            "{prompt}: {}",
            prompt_of(&requests[0])
        );
        assert_eq!(run.exits(0).warnings(), warning);
    }

    let attached = first_request(&project, &["resume", "--last", "/tidy", "--attach=note.txt"]);
    assert_eq!(
        attached.last_user_text(),
        "Tidy up.\n\n<attachment name=\"note.txt\">\na note\n</attachment>"
    );
    let without = first_request(&project, &["run", "/tidy", "--no-project-config"]);
    assert_eq!(prompt_of(&without), "/tidy");
    assert_has(
        &project.reckon(&["run", "/nope", "--dry-run"]).finish().stderr,
        "/nope is no command",
    );
}

#[test]
fn a_projects_shell_lines_need_trust_and_run_in_the_sandbox_with_arguments_as_text() {
    let command = "A: !`echo $ARGUMENTS` B: !`echo \"<$0>\"` C: !`touch ../outside/a 2>/dev/null`";
    let project = Project::git(&[(".claude/commands/c.md", command)]);
    let args = ["run", "/c '$(touch hacked)' `touch hacked`;"];
    let (run, requests) = converse(&project, &args, Vec::new());
    assert_has(prompt_of(&requests[0]), "A: [not run: `echo ");
    assert_has(
        run.warnings(),
        "c.md: its shell lines are not trusted, and are skipped; run `reckon trust`",
    );

    trust(&project);
    let told = first_request(&project, &args);
    assert_has(prompt_of(&told), "A: $(touch hacked) `touch hacked`; B: <$(touch hacked)> C: ");
    assert_has(prompt_of(&told), "ended with exit code 1]");
    assert!(!project.has("hacked") && !project.has("../outside/a"));

    project.write(".claude/commands/c.md", "A: !`echo changed`");
    assert_has(prompt_of(&first_request(&project, &args)), "not run");
}
