use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::text::tests::seeded;

fn permissions(allowed: &str, denied: &str) -> Permissions {
    let places = Places {
        cwd: "/none/work".into(),
        top: "/none/work".into(),
        home: Some("/none/home".into()),
        always_readable: Vec::new(),
    };
    let denials = Rule::list(&[denied]).into_iter().map(|rule| Denial::of(rule, "a test"));
    Permissions::new(Allowlist::new(&[allowed]), denials.collect(), places)
}

#[track_caller]
fn lines(permissions: &Permissions, run: &[&str], refused: &[&str]) {
    let verdict = |line: &str| {
        permissions.check_call("Bash", json!({ "command": line }).as_object().unwrap())
    };
    for line in run {
        assert_eq!(verdict(line), Ok(()), "{line}");
    }
    for line in refused {
        assert!(verdict(line).is_err(), "{line}");
    }
}

#[test]
fn a_denied_command_is_found_wherever_it_may_run() {
    lines(
        &permissions(
            "*",
            "Bash(rm:*) Bash(git push *) Bash(mk*) Bash(echo exact) Bash(git * --force)",
        ),
        &[
            "rmdir a",
            "echo 'rm a'",
            "cat <<'E'\n$(rm a)\nE",
            "echo exact 2",
            "git pushes",
            "echo (",
            "timeout 60 pytest -k rm",
            "ls | xargs grep rm",
            "command -v rm",
            "true # rm a",
            "$PYTHON a.py",
        ],
        &[
            "rm",
            "true && rm a",
            "a | rm b &",
            "a\nrm b",
            "echo $(rm a)",
            "echo \"`rm a`\"",
            "cat <(rm a)",
            "X=1 rm a",
            "timeout -s KILL 5 rm a",
            "env X=1 nice rm a",
            "/bin/rm a",
            "'rm' a",
            "r\\m a",
            "bash -lc 'rm a'",
            "eval rm a",
            "ls | xargs -n 1 rm",
            "find . -exec rm {} \\;",
            "sudo -u x rm a",
            "(rm a)",
            "if a; then rm b; fi",
            "f() { rm a; }",
            "cat <<E\n$(rm a)\nE",
            "T=rm; $T a",
            "git  push",
            "mkdir a",
            "echo  \"exact\" > f",
            "git fetch --force",
            "rm a; echo (",
            "x=$(rm a)",
        ],
    );
}

#[test]
fn a_denied_file_is_found_in_redirections_and_in_well_known_commands() {
    lines(
        &permissions("*", "Read(./.env) Read(secrets/**) Read(~/.netrc) Edit(db/**)"),
        &[
            "cat db/a",
            "echo .env >> .gitignore",
            "grep .env .gitignore",
            "cat .env.example",
            "cp db/a b",
            "find . -name .env",
            "a 2>&1",
            "sed s/a/b/ db/a",
        ],
        &[
            "cat .env",
            "head -1 sub/../.env",
            "wc -l < .env",
            "grep x sub/.env",
            "cp .env b",
            ". .env",
            "cd secrets && cat key",
            "cat ~/.netrc",
            "cat \"$HOME/.netrc\"",
            "a > db/b",
            "a &>> db/b",
            "rm db/a",
            "sed -i s/a/b/ db/a",
            "cp a db/b",
            "a | tee db/b",
            "a > .env",
        ],
    );
}

#[test]
fn each_part_of_a_line_must_be_allowed() {
    lines(
        &permissions("Bash(git diff:*) Bash(ls*) Bash(npm test) Bash(cd:*) Edit(out/**)", ""),
        &[
            "git diff",
            "git diff --stat | lsof; npm  test",
            "timeout 5 nice git diff",
            "CI=1 npm test",
            "git diff $(ls)",
            "git diff 2>&1 >/dev/null",
            "git diff > out/a",
            "for f in a b; do ls $f; done",
            "ls '$(rm a)'",
            "ls <<'E'\n`rm a`\nE",
            "ls \"\\$(a)\"",
        ],
        &[
            "git difftool",
            "git",
            "npm test -- a",
            "git diff; rm a",
            "git diff & rm a",
            "ls $(rm a)",
            "ls \"`rm a`\"",
            "ls <(rm a)",
            "ls <<E\n`rm a`\nE",
            "ls <<E\n  $(rm a)\nE",
            "ls ${a:-`rm a`}",
            "ls \"${a:-'$(rm a)'}\"",
            "PATH=. ls",
            "PATH=.; ls",
            "for PATH in .; do ls; done",
            "export A=1",
            "./ls",
            "git diff > a",
            "git diff > out/../a",
            "git diff > out/$a",
            "cd .. && git diff > out/a",
            "ls < a",
            "git diff >& a",
            "npm test > /dev/null a",
            "ls (",
            "sudo ls",
            "bash -c ls",
            "$a",
            "a='b[$(rm c)]'; ls $((a))",
            "a='$(rm c)'; ls ${a@P}",
            "> a",
            "ls <<E | rm a\nE",
            "[[ -v 'a[$(rm b)]' ]]",
        ],
    );
}

#[test]
fn path_patterns() {
    for (pattern, path, is_denied, is_allowed) in [
        ("./.env", "/none/work/.env", true, true),
        ("./.env", "/none/work/sub/.env", true, false),
        ("./.env", "/none/work/.env.example", false, false),
        ("*.pem", "/none/work/sub/a.pem", true, true),
        ("db/**", "/none/work/db/a/b", true, true),
        ("db/**", "/none/work/sub/db/a", true, false),
        ("db/**", "/none/work/bin/db", false, false),
        ("db", "/none/work/sub/db/a", true, true),
        ("src/*.rs", "/none/work/src/a/b.rs", false, false),
        ("src/gen/**", "/none/work/sub/src/gen/a", false, false),
        ("**/*.{a,b}", "/none/work/sub/c.b", true, true),
        ("/top", "/none/work/top", true, true),
        ("/top", "/none/work/sub/top", false, false),
        ("//etc/**", "/etc/passwd", true, true),
        ("~/.ssh/*", "/none/home/.ssh/id", true, true),
        ("../other/**", "/none/other/a", true, true),
        ("./**", "/none/work/a/b", true, true),
        ("./**", "/none/other/a", false, false),
        ("a[1", "/none/work/a[1", true, true),
    ] {
        let (rule, path) = (format!("Read({pattern})"), Path::new(path));
        let denied = permissions("*", &rule).check_denials(Access::Read, path).is_err();
        let allowed = permissions(&rule, "").check_scope(Access::Read, path).is_ok();
        assert_eq!((denied, allowed), (is_denied, is_allowed), "{pattern} {path:?}");
    }
}

#[test]
fn only_a_plain_path_in_the_home_folder_is_for_the_sandbox() {
    let denied = "Read(~/a/**) Read(~/b) Read(~/*.c) Edit(~/d) Read(//etc/e) Read(./f) Read(~/**)";
    let hidden = permissions("*", denied).hidden_in_home();
    assert_eq!(hidden, ["/none/home/a", "/none/home/b"].map(PathBuf::from));
}

#[test]
fn a_line_of_any_depth_is_judged() {
    let deep = format!("{}rm a{}", "( ".repeat(20_000), " )".repeat(20_000));
    lines(&permissions("*", "Bash(rm:*)"), &[], &[&deep]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_line_causes_a_panic(line in r#"(ls|eval|env|cd|é|[ $(){}<>&|;'"`\\=\n#-]){0,30}"#) {
        let arguments = json!({ "command": line });
        let _ = permissions("Bash(ls:*)", "Read(a)").check_call("Bash", arguments.as_object().unwrap());
    }
}
