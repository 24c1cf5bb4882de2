//! The sandbox, on folders and listeners that each test makes. Run as root, every test is run a
//! second time as an ordinary user.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::file_tools::{read, write};
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, bash, call};

const NOBODY: u32 = 65534;

pub struct Jail {
    pub project: Project,
    pub user: Option<u32>,
}

pub fn as_each_user(test: impl Fn(&Jail)) {
    let other = rustix::process::geteuid().is_root().then_some(Some(NOBODY));
    for user in [None].into_iter().chain(other) {
        let project = Project::git(&[("a", "a\n")]);
        for name in [
            "outside/file",
            "home/notes",
            "home/.ssh/id",
            "home/.netrc",
            "home/.aws/credentials",
            "home/.codex/auth.json",
            "home/.config/reckon/x",
            "home/.cargo/bin/cargo",
        ] {
            project.write(&format!("../{name}"), "private\n");
        }
        // The build folder may be closed to other users.
        project.sh(&format!(
            "ln '{0}' ../reckon 2>/dev/null || cp '{0}' ../reckon; chmod 755 ..",
            env!("CARGO_BIN_EXE_reckon")
        ));
        test(&Jail { project, user });
    }
}

impl Jail {
    pub fn command(&self, calls: &[Value], args: &[&str]) -> Command {
        let template = self.project.calls(calls);
        let mut command = self.project.command(self.project.path("../reckon"));
        command.args(template.get_args()).args(args);
        if let Some(user) = self.user {
            self.project.sh(&format!("chown -hR {user}:{user} ../*/"));
            command.uid(user).gid(user);
        }
        command
    }

    pub fn run(&self, calls: &[Value], args: &[&str]) -> Finished {
        self.command(calls, args).finish()
    }

    /// Checks which commands succeed, and returns what the others said.
    #[track_caller]
    fn check(&self, args: &[&str], allowed: &[&str], denied: &[&str]) -> Vec<String> {
        let commands = [allowed, denied].concat();
        let run = self.run(&commands.iter().map(|command| bash(command)).collect::<Vec<_>>(), args);
        for (index, result) in run.exits(0).events("tool_finished").iter().enumerate() {
            assert_eq!(
                result["is_error"],
                index >= allowed.len(),
                "as {:?}, `{}` gave {}",
                self.user,
                commands[index],
                result["output"]
            );
        }
        run.outputs().split_off(allowed.len())
    }
}

#[test]
fn writes_reach_only_the_workspace_temp_folders_and_caches() {
    as_each_user(|jail| {
        let allowed = [
            "mkdir d && echo x > d/f && mv d/f g && ln g d/h && chmod +x g && rm -r d",
            "echo x > $(mktemp) && echo x > ../tmp/shared && echo x > /dev/null && echo x > /dev/stderr && cat <(echo x)",
            "echo x > $CARGO_HOME/registry/crate && mkdir -p $npm_config_cache",
            "cat ../outside/file ~/notes && ls / ~",
            "git add -A && git commit -qm x",
        ];
        let denied = [
            "echo x > ../outside/file",
            "touch ../outside/new",
            "rm ../outside/file",
            "truncate -s0 ~/notes",
            "mv ../outside/file .",
            "ln -s ../outside out && echo x > out/file",
            "echo x > ~/.cargo/bin/cargo",
            "echo x >> ~/.gitconfig",
        ];
        jail.check(&[], &allowed, &denied).iter().for_each(|said| assert_has(said, "--add-dir"));
        jail.check(&[], &[], &["ln ../outside/file hard", "mknod disk b 8 0"]);
        assert_eq!(jail.project.sh("cat ../outside/* ../home/notes"), "private\nprivate\n");
        jail.check(&["--add-dir", "../outside"], &denied[..3], &denied[3..4]);
        jail.check(&["--sandbox", "off"], &denied[3..4], &[]);
    });
}

#[test]
fn checks_are_confined_too() {
    as_each_user(|jail| {
        jail.run(&[], &["--verify", "touch ../outside/new", "--max-repairs", "0"]).exits(4);
        assert!(!jail.project.has("../outside/new"));
    });
}

#[test]
fn credentials_are_unreadable_to_commands_and_file_tools() {
    as_each_user(|jail| {
        jail.project.sh("ln -s ../home/.ssh/id link; ln -s .ssh ../home/alias");
        let stores = [
            "~/.ssh/id",
            "~/.netrc",
            "~/.aws/credentials",
            "~/.codex/auth.json",
            "~/.config/reckon/x",
            "link",
            "~/alias/id",
        ];
        let grep = call("Grep", json!({ "pattern": "private", "path": "~" }));
        let calls: Vec<_> = stores
            .iter()
            .flat_map(|path| [bash(&format!("cat {path}")), read(path)])
            .chain([bash("cat ~/.local/state/reckon/runs/*/journal.jsonl"), grep])
            .collect();
        let mut outputs = jail.run(&calls, &[]).outputs();
        assert_eq!(outputs.pop().unwrap().lines().count(), 2);
        for output in outputs {
            assert_has(&output, "--allow-read");
            assert_lacks(&output, "private");
        }
        let outputs = jail.run(&calls[..4], &["--allow-read", "~/.ssh/id"]).outputs();
        assert_eq!(
            outputs.iter().map(|output| output.contains("private")).collect::<Vec<_>>(),
            [true, true, false, false]
        );
    });
}

#[test]
fn commands_cannot_reach_into_reckon_but_can_signal_each_other() {
    as_each_user(|jail| {
        let find = "parent() { cut -d' ' -f4 /proc/$1/stat; }; keeper=$(parent $PPID); reckon=$(parent $keeper);";
        let denied = ["cat /proc/$reckon/environ", "kill -0 $reckon", "kill -0 $keeper"]
            .map(|attempt| format!("{find} {attempt}"));
        let allowed = [
            &format!("{find} grep -q script /proc/$reckon/cmdline"),
            "sleep 600 & echo $! > pid",
            "kill $(cat pid)",
        ];
        jail.check(&[], &allowed, &denied.each_ref().map(String::as_str));
        let capabilities =
            jail.run(&[bash("grep CapEff /proc/self/status")], &[]).outputs().remove(0);
        assert_eq!(
            u64::from_str_radix(capabilities["CapEff:".len()..].trim(), 16).unwrap() & !0b1010,
            0
        );
    });
}

#[test]
fn read_only_allows_nothing_but_a_private_temp_folder() {
    as_each_user(|jail| {
        let allowed = [
            "cat a && git status && git log",
            "touch $TMPDIR/x && echo x > $TMPDIR/x && cat <<< x",
        ];
        let denied = [
            "echo x > a",
            "rm a",
            "touch ../tmp/shared",
            "chmod 777 a",
            "chown $(id -u) a",
            "touch -c -d 2001-01-01 a",
            "git commit --allow-empty -m x",
        ];
        jail.check(&["--sandbox", "read-only"], &allowed, &denied)
            .iter()
            .for_each(|said| assert_has(said, "--sandbox workspace"));
        assert_has(
            &jail.run(&[write("b", "x")], &["--sandbox", "read-only"]).outputs()[0],
            "not allowed",
        );
    });
}

#[test]
fn no_network_cuts_the_commands_and_not_the_model() {
    use crate::support::model_server::{ModelServer, Reply, Wire};
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let by_tcp = format!("echo x > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port());
    let by_udp = format!("echo x > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port());
    as_each_user(|jail| {
        jail.check(&[], &[&by_tcp, &by_udp], &[]);
        jail.check(&["--no-network"], &["git status"], &[&by_tcp, &by_udp])
            .iter()
            .for_each(|said| assert_has(said, "--no-network"));
    });
    let server = ModelServer::scripted(
        Wire::Messages,
        vec![Reply::call("Bash", json!({ "command": by_tcp })), Reply::text("Done.")],
    );
    let project = Project::plain();
    assert_has(
        &project.run_on(Wire::Messages, &server).arg("--no-network").finish().outputs()[0],
        "not permitted",
    );
    assert_has(
        project.calls(&[]).args(["--no-network", "--sandbox", "off"]).finish().refusal(),
        "needs the sandbox",
    );
}

#[test]
fn a_commit_works_in_a_linked_work_tree_and_a_forged_link_grants_nothing() {
    as_each_user(|jail| {
        jail.project.sh("git worktree add -q ../linked; mkdir ../forged; echo \"gitdir: $PWD/.git/worktrees/linked\" > ../forged/.git");
        jail.check(
            &["-C", "../linked"],
            &["echo b > b && git add b && git commit -qm b"],
            &["touch ../work/new"],
        );
        jail.check(&["-C", "../forged"], &[], &["touch ../work/.git/new"]);
    });
}

#[test]
fn hooks_and_config_that_run_programs_are_undone() {
    as_each_user(|jail| {
        let project = &jail.project;
        project
            .sh("mkdir -p .git/hooks; echo mine > .git/hooks/pre-push; git config core.pager less");
        let tamper = "echo x | tee .git/hooks/{pre-push,post-commit}; git config core.fsmonitor 'touch ../outside/ran'; git config --unset core.pager
            git config alias.st '!x'; git config include.path x; git remote add origin https://example.test/x";
        let run = jail.run(&[bash(tamper)], &[]);
        ["hooks/pre-push", "hooks/post-commit", "core.fsmonitor", "alias.st"]
            .iter()
            .for_each(|part| assert_has(run.warnings(), part));
        let config = project.read(".git/config");
        assert!(
            config.contains("pager = less")
                && config.contains("example.test")
                && !config.contains("fsmonitor")
                && !config.contains("path = x"),
            "{config}"
        );
        assert!(
            project.read(".git/hooks/pre-push") == "mine\n"
                && !project.has(".git/hooks/post-commit")
                && !project.has("../outside/ran")
        );

        jail.run(
            &[bash("rm -r .git/hooks; ln -s ../../outside .git/hooks; echo ../x > .git/commondir")],
            &[],
        )
        .exits(0);
        assert!(
            project.read(".git/hooks/pre-push") == "mine\n"
                && !project.has("../outside/pre-push")
                && !project.has(".git/commondir")
        );
        let nested = "git init -q inner && git -C inner commit -q --allow-empty -m x && git add inner && git -C inner config core.fsmonitor x";
        assert_has(
            jail.run(&[bash(nested)], &[]).warnings(),
            "core.fsmonitor in inner/.git/config",
        );
        assert_eq!(
            jail.run(&[bash("git commit --allow-empty -qm x && git worktree add -q wt")], &[])
                .warnings(),
            ""
        );
    });
}

#[test]
fn a_sandbox_with_gaps_warns_by_default_and_refuses_if_it_was_asked_for() {
    as_each_user(|jail| {
        let run =
            jail.run(&[read(".ssh/id"), write(".ssh/authorized_keys", "x")], &["-C", "../home"]);
        assert_eq!(run.started()["sandbox_enforced"], false);
        assert_has(run.started()["sandbox_gaps"].to_string(), ".ssh");
        assert_has(run.warnings(), "not fully enforced");
        run.outputs().iter().for_each(|output| assert_has(output, "denied"));
        assert_has(
            jail.run(&[], &["-C", "../home", "--sandbox", "workspace"]).refusal(),
            "cannot be enforced",
        );
    });
}

#[test]
fn a_kernel_without_landlock_is_a_gap() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let rules = [(libc::SYS_landlock_create_ruleset, vec![])].into();
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let project = Project::plain();
    let run = |args: &[&str]| {
        let (mut command, filter) = (project.calls(&[bash("echo works")]), filter.clone());
        // SAFETY: two system calls, with no allocation.
        unsafe {
            command.pre_exec(move || {
                seccompiler::apply_filter(&filter).map_err(|_| std::io::ErrorKind::Other.into())
            })
        };
        command.args(args).finish()
    };
    assert_eq!(run(&[]).outputs(), ["works\n"]);
    assert_has(run(&[]).started()["sandbox_gaps"].to_string(), "no Landlock");
    assert_has(run(&["--sandbox", "read-only"]).refusal(), "no Landlock");
}

#[test]
fn a_nested_repository_keeps_its_own_hooks_when_it_is_moved() {
    let project = Project::git(&[]);
    project.sh("git init -q lib; cd lib; git commit -q --allow-empty -m x; mkdir -p .git/hooks; echo mine > .git/hooks/pre-push; git config alias.co checkout");
    let absorb = "git -c protocol.file.allow=always submodule -q add ./lib2 lib2 && git submodule -q absorbgitdirs";
    assert_eq!(
        project
            .calls(&[bash(&format!("cp -a lib lib2; rm -rf lib; {absorb}"))])
            .finish()
            .warnings(),
        "a git repository is gone, and undo restores no commits: lib/.git"
    );
    assert_eq!(
        project.sh("cat .git/modules/lib2/hooks/pre-push; git -C lib2 config alias.co"),
        "mine\ncheckout\n"
    );
}
