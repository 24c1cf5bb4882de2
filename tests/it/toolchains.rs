//! Where toolchains may write, and what a command is told when the sandbox is in its way. The suite
//! `toolchains` has the real programs.

use serde_json::json;

use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, call};

fn output_of(project: &Project, command: &str) -> String {
    project.calls(&[bash(command)]).finish().exits(0).outputs().remove(0)
}

#[test]
fn a_command_reads_the_users_caches_and_plants_nothing_in_them() {
    let project = Project::git(&[("Cargo.toml", ""), ("pom.xml", ""), ("go.mod", "")]);
    let seen_as = [
        (".cargo/registry/cache/index/a.crate", "$CARGO_HOME/registry/cache/index/a.crate"),
        (".cargo/config.toml", "$CARGO_HOME/config.toml"),
        ("go/pkg/mod/cache/download/a/@v/v1.zip", "$GOMODCACHE/cache/download/a/@v/v1.zip"),
        (".m2/repository/a/1/a.jar", "${MAVEN_OPTS#*=}/a/1/a.jar"),
        (".gradle/gradle.properties", "$GRADLE_USER_HOME/gradle.properties"),
        (".cache/ms-playwright/chrome", "$XDG_CACHE_HOME/ms-playwright/chrome"),
        (".config/git/ignore", "$XDG_CONFIG_HOME/git/ignore"),
    ];
    let mut script = String::new();
    for (own, seen) in seen_as {
        project.write(&format!("../home/{own}"), "users\n");
        script +=
            &format!("cat {seen}; {{ echo planted > {seen}; echo planted > ~/{own}; }} 2>&-\n");
    }
    assert_eq!(output_of(&project, &script).matches("users").count(), seen_as.len());
    assert_eq!(project.sh("grep -rl planted ../home --exclude-dir=state || true"), "");
}

#[test]
fn downloads_last_for_one_project_and_settings_for_one_run() {
    let project = Project::git(&[]);
    let places = "$PIP_CACHE_DIR/a $XDG_CONFIG_HOME/tool/a $GRADLE_USER_HOME/init.d/a";
    output_of(&project, &format!("for file in {places}; do install -D /dev/null $file; done"));
    let list = format!("ls {places} 2>/dev/null; true");
    let later = output_of(&project, &list);
    assert_eq!(later.lines().count(), 1, "{later}");
    assert_has(&later, "pip_cache_dir/a");

    project.sh("git init -q ../other");
    let other = project
        .calls(&[bash(&list), bash(&format!("echo a > {}", later.trim()))])
        .args(["-C", "../other"])
        .finish();
    assert_lacks(&other.outputs()[0], "pip_cache_dir");
    assert_has(&other.outputs()[1], "Permission denied");

    project.sh("touch -d '40 days ago' ../home/.cache/reckon/projects/*/used");
    output_of(&project, "true");
    assert_eq!(project.sh("ls ../home/.cache/reckon/projects").lines().count(), 1);
}

#[test]
fn a_cache_that_the_user_opens_stays_where_it_is() {
    let project = Project::git(&[]);
    project.sh("mkdir ~/.npm");
    let run = project
        .calls(&[bash("echo ${npm_config_cache-unmoved}; touch ~/.npm/a")])
        .arg("--add-dir=~/.npm")
        .finish();
    assert_eq!(run.outputs()[0].trim(), "unmoved");

    project.sh("mkdir -p ~/.cache/uv");
    project.calls(&[bash("touch $XDG_CACHE_HOME/uv/a")]).arg("--add-dir=~/.cache/uv").finish();
    assert!(project.has("../home/.cache/uv/a"));
}

#[test]
fn a_registrys_address_applies_without_its_login() {
    let project = Project::git(&[]);
    let npmrc = "\u{feff}registry=https://npm.test/\r\n//npm.test/:_authToken=SECRET\r\n# _auth=SECRET\r\n\
                 @team:registry=https://me:SECRET@team.test/\r\n";
    project.write("../home/.npmrc", npmrc);
    let mut run = project.calls(&[bash("cat $npm_config_userconfig; echo; echo $PIP_INDEX_URL")]);
    let run = run.env("PIP_INDEX_URL", "https://me:long-password@pip.test/simple").finish();
    assert_eq!(
        run.outputs()[0].trim(),
        "registry=https://npm.test/\n@team:registry=https://team.test/\nhttps://pip.test/simple"
    );
}

#[test]
fn a_failure_names_the_variable_that_was_withheld() {
    let project = Project::git(&[("check.sh", "[ \"$DATABASE_URL\" ]\n"), ("other.sh", "false\n")]);
    let url = ("DATABASE_URL", "postgres://app:long-password@db.test/app");
    let mut run = project.calls(&[bash("echo 'KeyError: DATABASE_URL'; false"), bash("false")]);
    let run = run.envs([url]).args(["--verify=bash check.sh", "--max-repairs=0"]).finish();
    let outputs = run.texts("tool_finished", "output");
    assert_has(&outputs[0], "pass --pass-env DATABASE_URL");
    assert_lacks(&outputs[1], "--pass-env");
    assert_has(&run.exits(4).texts("check_finished", "output")[0], "pass --pass-env DATABASE_URL");
}

#[test]
fn a_failure_names_the_rule_that_may_have_caused_it() {
    let project = Project::git(&[]);
    project.write("../home/.ssh/key", "private");
    let sign = "git -c gpg.format=ssh -c user.signingKey=~/.ssh/key commit -S --allow-empty -m a";
    assert_has(output_of(&project, sign), "--no-gpg-sign");

    let waits = json!({ "command": "sleep 600", "timeout": 200 });
    let run = project.calls(&[call("Bash", waits)]).arg("--no-network").finish();
    assert_has(&run.outputs()[0], "The network is cut by --no-network");
}

#[test]
fn a_commands_text_is_not_among_its_shells_arguments() {
    let output = output_of(&Project::plain(), "tr '\\0' ' ' < /proc/$$/cmdline; env; : some-build");
    assert_has(&output, "bash -c");
    assert_lacks(&output, "some-build");
}
