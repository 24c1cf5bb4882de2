//! Seeded runs of random file and git operations, which end, are cancelled or are killed. The user
//! then edits at random, and undoes the run.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fastrand::Rng;
use rustix::process::Signal;

use super::{agent, refused, runs, stopped};
use crate::support::Project;

const FILES: [&str; 9] = ["a", "b", "c", "d/a", "d/b", "d/e/a", "f/a", ".env", "d/.env"];
const FOLDERS: [&str; 4] = ["d", "d/e", "f", "g"];
/// Whatever the user writes after the run begins with this.
const USER: &str = "by-the-user";

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Folder { mode: u32 },
    File { mode: u32, text: String },
    Link(String),
}

type Tree = BTreeMap<String, Entry>;

fn read_tree(project: &Project) -> Tree {
    fn add(folder: &Path, prefix: &str, tree: &mut Tree) {
        for entry in folder.read_dir().unwrap().map(Result::unwrap) {
            let key = format!("{prefix}{}", entry.file_name().display());
            let metadata = entry.metadata().unwrap();
            let mode = metadata.permissions().mode() & 0o777;
            let read = if key == ".git" {
                continue;
            } else if metadata.is_symlink() {
                Entry::Link(entry.path().read_link().unwrap().display().to_string())
            } else if metadata.is_dir() {
                add(&entry.path(), &format!("{key}/"), tree);
                Entry::Folder { mode }
            } else {
                Entry::File { mode, text: std::fs::read_to_string(entry.path()).unwrap() }
            };
            tree.insert(key, read);
        }
    }
    let mut tree = Tree::new();
    add(&project.path(""), "", &mut tree);
    tree
}

/// Makes up shell commands. Many fail in the tree that they meet, which does no harm.
struct Dice(Rng);

impl Dice {
    fn pick(&mut self, among: &[&'static str]) -> &'static str {
        among[self.0.usize(..among.len())]
    }

    /// Every text is new, and as long as the writer's others, so that sizes tell nothing.
    fn text(&mut self, writer: &str) -> String {
        format!("{writer}-{:08x}", self.0.u32(..))
    }

    fn file_operation(&mut self, writer: &str) -> String {
        let (file, other) = (self.pick(&FILES), self.pick(&FILES));
        let (folder, other_folder) = (self.pick(&FOLDERS), self.pick(&FOLDERS));
        let text = self.text(writer);
        match self.0.u8(..16) {
            0..3 => format!("mkdir -p $(dirname {file}); echo {text} > {file}"),
            3 | 4 => format!("echo {text} >> {file}"),
            5 => format!("echo {text} > draft; touch -r {file} draft; mv -T draft {file}"),
            6 | 7 => format!("rm -f {file}"),
            8 => format!("mv -T {file} {other}"),
            9 => format!("chmod {} {file}", self.pick(&["700", "755", "744"])),
            10 => format!("ln -sfT {text} {file}"),
            11 => format!("rm -rf {folder}"),
            12 => format!("mv -T {folder} {other_folder}"),
            13 => format!("mkdir -p {folder} && chmod {} {folder}", self.pick(&["700", "750"])),
            14 => format!("rm -f {file}; mkdir {file}; echo {text} > {file}/inner"),
            _ => format!("rm -rf {folder}; echo {text} > {folder}"),
        }
    }

    fn git_operation(&mut self) -> String {
        let file = self.pick(&FILES);
        match self.0.u8(..12) {
            0 => "git add -A".into(),
            1 => format!("git add -f {file}"),
            2 => "git add -A; git commit -qm work".into(),
            3 => "git reset -q --hard".into(),
            4 => "git stash -q -u; git stash drop".into(),
            5 => "git clean -fdxq".into(),
            6 => "git reflog expire --expire=now --all; git gc -q --prune=now".into(),
            7 => "git checkout -q --orphan other; git rm -qrf .".into(),
            8 => format!("echo /{file} >> {}", self.pick(&[".gitignore", ".git/info/exclude"])),
            9 => "rm .gitignore".into(),
            10 => "rm -rf .git; git init -q".into(),
            _ => format!("git rm -q --cached {file}"),
        }
    }

    /// What the user had before the run: committed, staged and neither.
    fn earlier_work(&mut self) -> String {
        let mut lines = vec!["mkdir -p d/e f; echo .env > .gitignore".to_owned()];
        for file in FILES {
            lines.push(format!("echo {} > {file}", self.text("start")));
        }
        let pack = self.pick(&["true", "git gc -q"]);
        for then in ["git add -A; git commit -qm start", pack, "git add -A", "true"] {
            lines.extend((0..self.0.u8(..3)).map(|_| self.file_operation("start")));
            lines.push(then.to_owned());
        }
        lines.join("\n")
    }

    fn agents_work(&mut self) -> String {
        let count = self.0.u8(1..10);
        let mut one = || {
            if self.0.u8(..3) == 0 { self.git_operation() } else { self.file_operation("agent") }
        };
        (0..count).map(|_| one()).collect::<Vec<_>>().join("\n")
    }

    fn users_work(&mut self) -> String {
        let mut lines = vec!["true".to_owned()];
        if self.0.bool() {
            lines.push(format!("mv -T ../outside/own {}", self.pick(&["d/own", "g", "own"])));
        }
        lines.extend((0..self.0.u8(1..4)).map(|_| self.file_operation(USER)));
        lines.join("\n")
    }
}

fn attempt(project: &Project, commands: &str) {
    project.sh(&format!("set +e\n{commands}\ntrue"));
}

fn is_the_users(entry: &Entry) -> bool {
    matches!(entry, Entry::File { text, .. } | Entry::Link(text) if text.contains(USER))
}

/// Whether `path` is `other`, or one lies in the other.
fn is_related(path: &str, other: &str) -> bool {
    Path::new(path).starts_with(other) || Path::new(other).starts_with(path)
}

/// Returns how many paths undo changed.
fn check(seed: u64) -> usize {
    let mut dice = Dice(Rng::with_seed(seed));
    let project = Project::git(&[]);
    project.write("../outside/own/file", USER);
    let earlier_work = dice.earlier_work();
    attempt(&project, &earlier_work);
    let start = read_tree(&project);

    let agents_work = dice.agents_work() + "\ntrue";
    let ending = dice.pick(&["finished", "cancelled", "killed"]);
    match ending {
        "finished" => agent(&project, &agents_work),
        "cancelled" => stopped(&project, &agents_work, Signal::TERM),
        _ => stopped(&project, &agents_work, Signal::KILL),
    };
    let after_run = read_tree(&project);
    let users_work = if dice.0.bool() { dice.users_work() } else { String::new() };
    attempt(&project, &users_work);
    let after_user = read_tree(&project);

    let undo = runs(&project, &["undo", "--last", "--json"]);
    let end = read_tree(&project);
    let story = format!(
        "seed {seed}\n# before\n{earlier_work}\n# agent, {ending}\n{agents_work}\n# user\n\
         {users_work}\n# undo\n{}{}",
        undo.stdout, undo.stderr
    );
    for (path, entry) in after_user.iter().filter(|(_, entry)| is_the_users(entry)) {
        assert_eq!(end.get(path), Some(entry), "the user's {path} is lost: {story}");
    }

    let paths = [&start, &after_run, &after_user, &end].into_iter().flat_map(Tree::keys);
    let paths: BTreeSet<_> = paths.collect();
    let touched_by_user: Vec<_> =
        paths.iter().filter(|path| after_run.get(**path) != after_user.get(**path)).collect();
    let undone = undo.json();
    // A new file that git ignores, such as a build's output, is not the run's change.
    let is_new_and_ignored =
        |path: &str| !start.contains_key(path) && path.split('/').any(|name| name == ".env");
    let holds_new_ignored =
        |path: &str| end.keys().any(|key| is_related(key, path) && is_new_and_ignored(key));
    assert_eq!(undo.code, i32::from(!refused(&undone).is_empty()), "{story}");
    if users_work.is_empty() {
        assert!(refused(&undone).into_iter().all(holds_new_ignored), "{story}");
    }
    for path in &paths {
        // After a kill, the user's edit casts doubt on its neighbours. Undo then says so.
        let is_spared = !users_work.is_empty()
            && refused(&undone).iter().any(|spared| is_related(spared, path));
        let is_the_users = touched_by_user.iter().any(|touched| is_related(touched, path));
        if !is_spared && !is_the_users && !holds_new_ignored(path) {
            assert_eq!(end.get(*path), start.get(*path), "{path} is not as it was: {story}");
        }
    }
    paths.iter().filter(|path| after_user.get(**path) != end.get(**path)).count()
}

/// `UNDO_SEEDS=1000` tries more.
#[test]
fn undo_gives_back_the_starting_tree_and_destroys_nothing_of_the_users() {
    let seeds = std::env::var("UNDO_SEEDS").map_or(80, |count| count.parse().unwrap());
    let undone: usize = std::thread::scope(|scope| {
        let half = |first| scope.spawn(move || (first..seeds).step_by(2).map(check).sum::<usize>());
        [half(0), half(1)].into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!(undone as u64 > seeds, "the runs changed next to nothing");
}
