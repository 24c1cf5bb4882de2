//! `job run`, against real git remotes.

mod commit_subjects;
mod discussions;
mod evidence;
mod failures;
pub mod follow_ups;
mod forges;
mod github_event;
pub mod gitlab;
mod history;
mod isolation;
mod kills;
#[cfg(feature = "grpc")]
mod log_limit;
mod many;
mod notify;
pub mod publishing;
pub mod rehearsal;
mod settings;
mod side_work;
mod submodules;
mod swapped_files;

use serde_json::json;

use crate::support::tasks::{ORIGIN, file_at, text};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

pub const BROKEN: &[(&str, &str)] =
    &[("sum", "wrong\n"), ("Makefile", "test:\n\tgrep right sum\n")];
pub const FIX: &str = "echo right > sum";
pub const CHECK: [&str; 2] = ["--verify", "grep right sum"];

#[track_caller]
pub fn assert_nothing_pushed(project: &Project) {
    assert_eq!(project.origin("branch --format='%(refname:short)'"), "main");
    assert_eq!(project.workspaces(), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn a_job_repairs_commits_and_pushes_and_leaves_the_checkout_alone() {
    let project = Project::cloned(BROKEN);
    project.sh("echo mine >> sum; rm ../home/.gitconfig");
    let base = project.origin("rev-parse main");
    let run = project.job(&["echo almost > sum", FIX]).args(CHECK).finish();
    let job = run.delivers(0, "completed");
    let branch = format!("reckon/fix-the-sum-{}", text(&job["job_id"]));
    assert_eq!(run.told_of("job_progress", "progress"), json!([0, 20, 40, 60, 80, 100]));
    assert_eq!(run.told_of("check_finished", "passed"), json!([false, true]));
    assert_eq!(
        json!([
            job["branch"],
            job["commit"],
            job["verified"],
            job["pr_url"],
            job["files_changed"],
            job["iterations"]
        ]),
        json!([branch, project.origin(&format!("rev-parse {branch}")), true, null, ["sum"], 4])
    );
    assert_eq!(
        project.origin(&format!("log -1 --format='%s|%an|%P' {branch}")),
        format!("Fix the sum|reckon|{base}")
    );
    assert_eq!(project.origin(&format!("show {branch}:sum")), "right");
    assert_eq!(project.origin("rev-parse main"), base);
    assert_has(file_at(&job["patch"]), "-wrong\n+right\n");
    assert_has(file_at(&job["log"]).lines().last().unwrap(), "job_finished");
    assert_eq!(
        project.sh("git status --porcelain; git branch --show-current; cat sum"),
        " M sum\nmain\nwrong\nmine\n"
    );
    assert!(project.workspaces().is_empty());
}

#[test]
fn a_job_that_changes_nothing_pushes_nothing() {
    let project = Project::cloned(BROKEN);
    let job = project
        .job(&["cat sum"])
        .args(["--verify", "touch made-by-the-check"])
        .finish()
        .delivers(0, "no_changes");
    assert_eq!(json!([job["commit"], job["patch"], job["pushed"]]), json!([null, null, false]));
    assert_nothing_pushed(&project);
}

#[test]
fn the_pushed_tree_is_the_verified_one_whatever_the_agent_did_to_git() {
    let project = Project::cloned(&[
        ("lock", "1\n"),
        ("gone", "1\n"),
        ("folder/file", "1\n"),
        (".gitignore", "*.log\n"),
    ]);
    let mess = "git rm -q gone; git commit -qm own; git checkout -qb elsewhere; echo 1 | tee hidden a.log 'né w'; echo hidden >> $(mkdir -p .git/info; echo .git/info/exclude)
        rm -r folder; ln -s lock folder; git init -q inner; echo 1 > inner/file; printf '\\0\\1' > tool; chmod +x tool
        git config filter.x.clean 'touch ../../../../../../../outside/escaped'; echo '* filter=x' > .gitattributes";
    let job = project
        .job(&[mess])
        .args(["--verify", "echo 2 > lock; mkdir -p out; touch out/cache"])
        .finish()
        .delivers(0, "completed");
    let commit = text(&job["commit"]);
    assert_eq!(
        project.origin(&format!("ls-tree -r {commit} | cut -c1-7,54- | paste -sd,")),
        r#"100644 .gitattributes,100644 .gitignore,120000 folder,100644 hidden,100644 inner/file,100644 lock,100644 "n\303\251 w",100755 tool"#
    );
    assert_eq!(project.origin(&format!("show {commit}:lock")), "2");
    assert_eq!(project.origin(&format!("rev-list --count {commit}")), "2");
    assert!(!project.has("../outside/escaped"));
    project.sh(&format!(
        "git apply --index {} && git diff --cached --quiet $(git fetch -q && echo {commit})",
        job["patch"]
    ));
}

#[test]
fn a_submodule_stays_as_it_is_and_is_never_entered() {
    let project = Project::cloned(BROKEN);
    project.sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib; git push -q origin main");
    let job = project.job(&[FIX]).finish().delivers(0, "completed");
    assert_eq!(job["files_changed"], json!(["sum"]));

    // No patch can hold this, so the files themselves are kept.
    let filled = project.job(&["echo right | tee sum lib/new"]).finish();
    assert_has(filled.delivers(1, "failed")["error"].to_string(), "into the submodule lib");
    assert_eq!(project.sh("cat ../home/.local/state/reckon/jobs/*/files/lib/new"), "right\n");
}

#[test]
fn only_what_the_agent_changed_makes_a_commit() {
    let project =
        Project::cloned(&[("crlf.txt", "a\r\n"), ("config", "1\n"), (".gitignore", "*.gen\n")]);
    project.sh("echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm attributes; git push -q origin main; rm ../home/.gitconfig");
    project.user_config(json!({ "environments": { "own": { "setup": ["echo 2 >> config"] } } }));
    let idle = project.job(&["touch crlf.txt"]).arg("--environment=own").finish();
    assert_eq!(idle.delivers(0, "no_changes")["patch"], json!(null));
    assert_has(idle.told_of("warning", "message").to_string(), "set-up changed tracked files");

    let forced = project
        .job(&["touch crlf.txt a.gen b.gen; git add -f a.gen; git commit -qm own"])
        .arg("--verify=git diff --name-only origin/main HEAD | grep a.gen")
        .finish();
    assert_eq!(forced.delivers(0, "completed")["files_changed"], json!(["a.gen"]));
}

#[test]
fn a_check_that_undoes_an_earlier_one_is_found_out() {
    let project = Project::cloned(BROKEN);
    project
        .job(&[FIX])
        .args(CHECK)
        .args(["--verify=echo tidied > sum", "--max-repairs=0"])
        .finish()
        .delivers(4, "verification_failed");
}

#[test]
fn the_base_comes_from_the_flag_the_repositorys_config_or_its_default() {
    let project = Project::cloned(&[(".reckon/config.json", r#"{ "base_branch": "develop" }"#)]);
    project.sh("for b in develop release; do git checkout -qb $b main; echo $b > which; git add which; git commit -qm $b; git push -q origin $b; done; git tag v1; git push -q origin v1");
    let copy =
        |flags: &[&str]| project.job(&["cp which copy; git tag >> copy"]).args(flags).finish();
    for (flags, wanted) in
        [(&[][..], "develop"), (&["--base", "release", "--repo", ORIGIN], "release\nv1")]
    {
        let job = copy(flags).delivers(0, "completed");
        assert_eq!(project.origin(&format!("show {}:copy", text(&job["branch"]))), wanted);
    }
    for (base, said) in [("missing", "missing not found"), ("v1", "no branch named v1")] {
        assert_has(copy(&["--base", base]).delivers(1, "failed")["error"].to_string(), said);
    }
}

#[test]
fn without_a_push_the_patch_is_the_result() {
    let project = Project::cloned(BROKEN);
    let job = project.job(&[FIX]).args(CHECK).arg("--no-push").finish().delivers(0, "completed");
    assert_has(file_at(&job["patch"]), "+right");
    assert_nothing_pushed(&project);
}

#[test]
fn a_person_reads_where_the_work_went() {
    let project = Project::cloned(&[]);
    let run = project.reckon(&["job", "run", "add a file", "--agent", "mock"]).finish();
    assert_has(&run.exits(0).stdout, "This is the mock agent");
    for part in
        ["20% cloned main", "completed, not verified (mock result)", "no pull request was opened"]
    {
        assert_has(&run.stderr, part);
    }
    assert_lacks(&run.stderr, "reckon resume");
}

#[test]
fn bad_usage_starts_nothing() {
    let project = Project::cloned(BROKEN);
    for (flags, said) in [
        (&["--repo", "nowhere"][..], "cannot find the repository"),
        (&["--repo", "ext::sh -c 'touch ran'"], "cannot find the repository"),
        (&["--repo=--upload-pack=touch ran"], "a URL or a path"),
        (&["--name", " "], "--name is empty"),
        (&["--name", "main", "--base", "reckon/main"], "never pushes"),
        (&["--forge", "gitea"], "pass --forge-url"),
        (&["--forge", "gitea", "--forge-url", "http://127.0.0.1:1"], "GITEA_TOKEN"),
        (&["--environment", "big"], "unknown environment"),
        (&["--phased", "--phase", "plan"], "for one run"),
        (&["--redis", "nowhere"], "edis"),
    ] {
        assert_has(project.job(&[FIX]).args(flags).finish().refusal(), said);
    }
    assert_has(project.reckon(&["job", "run", "it", "--json"]).finish().refusal(), "no API key");
    assert_has(Project::git(&[]).job(&[FIX]).finish().refusal(), "--repo");
    assert_eq!(project.job(&[FIX]).arg("--dry-run").finish().exits(0).json()["type"], "dry_run");
    assert_nothing_pushed(&project);
    assert_eq!(project.sh("ls ../home/.local/state/reckon/jobs"), "");
}

#[test]
fn commits_that_a_job_will_not_see_get_a_warning() {
    let project = Project::cloned(BROKEN);
    let warnings = || project.job(&[FIX]).arg("--dry-run").finish().exits(0).stderr.clone();
    project.sh("git fetch -q");
    assert_lacks(warnings(), "not pushed");
    project.sh("git checkout -qb local && git commit -q --allow-empty -m local");
    assert_has(warnings(), "will not see 1 commit that you have not pushed");
    project.sh("git push -q origin local");
    assert_lacks(warnings(), "not pushed");
}
