//! What a run changed in the workspace, apart from what the user did before, between or after its
//! parts. Each part that writes opens with a snapshot, and closes by comparing with it.

mod authorship;
mod compare;
mod format_1;
pub(super) mod opaque;
mod presence;
mod so_far;
mod state;
mod turns;
mod users_edits;
mod warnings;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

pub(crate) use self::so_far::{ChangedFile, FileVersion};

use self::authorship::OtherWriters;
use self::compare::{Comparer, Comparison, known_folders, scan_again};
use self::format_1::OldState;
use self::presence::Presence;
use self::state::{OpenPart, State, VERSION};
use super::listings::Listings;
use super::off_thread::drop_off_thread;
use super::scan::ignore_rules::{IgnoreRules, RuleSource};
use super::scan::{Found, look_up, shown};
use super::snapshot::{self, Earlier, Snapshot};
use super::storage::Storage;
use super::version::{Change, Content, Listing, Stamp, nanos};
use crate::environment::Environment;
use crate::files::{self, Stored};
use crate::git::WorkTree;
use crate::journal::{RunFolder, Store};

pub(crate) struct Changes {
    pub(super) storage: Storage,
    pub(super) state: State,
    /// That of the open part. After a kill, it is read when it is needed.
    snapshot: Option<Snapshot>,
    /// Those from before the run's first part.
    rules: Option<Arc<IgnoreRules>>,
    presence: Option<Presence>,
    is_partial: bool,
    /// What the user has yet to be told.
    warnings: Vec<String>,
    told_of_runs: BTreeSet<String>,
    /// What an item's branch had changed before this run. It counts for the evidence alone.
    earlier_work: Vec<ChangedFile>,
    /// Those that a conversation's latest part changed.
    latest_paths: Vec<String>,
    pub(crate) last_active: SystemTime,
}

/// The stamps of the project's files at one moment.
#[derive(Default, PartialEq)]
pub(crate) struct Fingerprint(BTreeMap<String, Stamp>);

impl Changes {
    /// To be called before this process writes to the run's journal.
    pub(crate) fn load(run: &RunFolder, workspace: &Path, env: &Environment) -> io::Result<Self> {
        let commands_ended = run.end_marker().metadata().and_then(|marker| marker.modified());
        let mut changes = Self {
            storage: Storage::new(run, workspace, env)?,
            state: State::default(),
            snapshot: None,
            rules: None,
            presence: None,
            is_partial: run.no_snapshot_marker().exists(),
            warnings: Vec::new(),
            told_of_runs: BTreeSet::new(),
            earlier_work: Vec::new(),
            latest_paths: Vec::new(),
            last_active: commands_ended.into_iter().fold(run.last_written(), Ord::max),
        };
        match changes.read_state() {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => changes.give_up(&error),
            read => read?,
        }
        if let Some(open) = changes.state.open.as_mut().filter(|open| open.killed_at.is_none()) {
            open.killed_at = Some(nanos(changes.last_active));
            changes.save()?;
        }
        Ok(changes)
    }

    fn read_state(&mut self) -> io::Result<()> {
        let stored = self.stored_state();
        if stored.stored_version()? != Some(1) {
            self.state = stored.load()?.unwrap_or_default();
            self.rules = self.stored("ignore-rules.json").load()?.map(Arc::new);
            return Ok(());
        }
        let Some(old) = stored.load::<OldState>()? else { return Ok(()) };
        if old.unknown {
            self.mark_partial();
        }
        (self.state, self.snapshot) = old.upgrade();
        let root = &self.storage.root;
        if let Ok(header) = self.storage.run.header() {
            format_1::add_new_folders(&mut self.state, root, header.created_ms);
        }
        let stored = self.stored("snapshot.json");
        let Some(snapshot) = &mut self.snapshot else { return Ok(()) };
        format_1::add_folders(snapshot, root);
        stored.save(snapshot)
    }

    fn stored(&self, name: &str) -> Stored {
        Stored::at(self.storage.run.baseline().join(name)).of_version(VERSION)
    }

    fn stored_state(&self) -> Stored {
        Stored::at(self.storage.run.changes()).of_version(VERSION)
    }

    pub(super) fn save(&self) -> io::Result<()> {
        self.stored_state().save(&self.state)
    }

    /// The marker is empty, so that even a full disk takes it.
    fn mark_partial(&mut self) {
        self.is_partial = true;
        let _ = File::create(self.storage.run.no_snapshot_marker());
    }

    fn give_up(&mut self, why: &io::Error) {
        self.state.open = None;
        self.snapshot = None;
        self.mark_partial();
        self.warnings.push(format!("there is no snapshot, so this run cannot be undone: {why}"));
    }

    /// What the snapshot has read of the workspace's folders, for others who walk them.
    pub(crate) fn listings(&self) -> Listings {
        self.storage.listings.clone()
    }

    /// Whether the run may have changed more than is recorded here.
    pub(crate) fn is_partial(&self) -> bool {
        self.is_partial
    }

    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        let mut others = presence::other_runs(&self.storage.run);
        others.retain(|other| self.told_of_runs.insert(other.id.clone()));
        self.warnings.extend(warnings::of_other_runs(&others));
        let evicted_runs = self.storage.copies.quota.take_evicted_runs();
        self.warnings.extend(warnings::of_eviction(evicted_runs));
        std::mem::take(&mut self.warnings)
    }

    /// Notes files that checks or set-up commands made before this run. They are not its work.
    pub(crate) fn mark_generated(&mut self, generated_files: BTreeSet<String>) {
        let untouched =
            generated_files.into_iter().filter(|key| !self.state.changes.contains_key(key));
        self.state.left_by_checks.extend(untouched);
    }

    pub(crate) fn includes(&self, key: &str) -> bool {
        self.state.changes.contains_key(key)
    }

    pub(crate) fn left_by_checks(&self) -> &BTreeSet<String> {
        &self.state.left_by_checks
    }

    /// The files that Write and Edit wrote, and that no change stands for, such as ignored ones.
    pub(crate) fn written_unseen(&self) -> Vec<String> {
        let Storage { run, root, .. } = &self.storage;
        let mut written = presence::written_by(run, root);
        written.retain(|key| !self.includes(key) && root.join(key).is_file());
        written.into_iter().collect()
    }

    /// As `files_changed` lists them.
    pub(crate) fn paths(&self) -> Vec<String> {
        paths_of(&self.state.changes)
    }

    /// Closes the part that a kill left open, and copies what is still only borrowed.
    pub(crate) async fn settle(&mut self) -> io::Result<()> {
        let Storage { borrowed, copies, .. } = &self.storage;
        // What is not copied now is missed only by a diff or an undo, which says so.
        let _ = borrowed.copy_all(self.state.versions(), copies).await;
        self.close(&BTreeSet::new(), &CancellationToken::new()).await
    }

    /// Takes the snapshot, or marks the run as having none. `limit` is for the copies of all runs.
    /// Outside git, where nothing says which files to leave out, it is taken only if `is_needed`.
    pub(crate) async fn open(&mut self, limit: u64, is_needed: bool) {
        let Storage { run, root, env, copies, .. } = &mut self.storage;
        copies.quota.limit = limit;
        if files::git_root(root).is_none() && !is_needed {
            self.presence = Presence::enter(run, root, env).ok();
            return self.mark_partial();
        }
        if let Err(error) = self.take_snapshot().await {
            self.state.open = None;
            self.release_unneeded();
            self.storage.copies.quota.tidy();
            self.give_up(&error);
        }
    }

    async fn take_snapshot(&mut self) -> io::Result<()> {
        self.settle().await?;
        let Storage { run, root, env, .. } = &self.storage;
        self.presence = Presence::enter(run, root, env).ok();
        let earlier = Earlier {
            rules: self.rules.clone(),
            changes: &self.state.changes,
            generated: &self.state.left_by_checks,
        };
        let taken = snapshot::take(&self.storage, earlier).await?;
        if self.rules.is_none() {
            self.stored("ignore-rules.json").save(&taken.rules)?;
            self.rules = Some(Arc::new(taken.rules));
        }
        self.stored("snapshot.json").save(&taken.snapshot)?;
        self.set_users_edits_apart(&taken.snapshot).await;
        self.state.open = Some(OpenPart { made_by_checks: taken.generated, ..OpenPart::default() });
        self.save()?;
        self.snapshot = Some(taken.snapshot);
        self.warnings.extend(warnings::of_gaps(&taken.gaps));
        Ok(())
    }

    async fn rule_source(&self) -> RuleSource {
        match &self.rules {
            Some(rules) => RuleSource::Frozen(Arc::clone(rules)),
            None => {
                let tree = WorkTree::at(&self.storage.root, &self.storage.env);
                RuleSource::live(&tree.settings().await)
            }
        }
    }

    /// `None` without a snapshot, or if the workspace cannot be listed.
    async fn list_now(&self) -> Option<BTreeMap<String, Found>> {
        let snapshot = self.snapshot.as_ref()?;
        let scan = scan_again(&self.storage, known_folders(snapshot), self.rule_source().await);
        Some(BTreeMap::from_iter(scan.await.ok()?.found))
    }

    /// Notes which files are new so far. The note is stored, as a run may end during its checks.
    pub(crate) async fn before_checks(&mut self) -> Fingerprint {
        self.after_checks().await;
        let now = self.list_now().await;
        let (Some(now), Some(snapshot), Some(open)) = (now, &self.snapshot, &mut self.state.open)
        else {
            return Fingerprint::default();
        };
        // A file that a check made becomes the agent's work when the agent changes it.
        open.made_by_checks
            .retain(|key, time| now.get(key).is_some_and(|found| found.stamp.changed == *time));
        let is_new = |key: &&String| {
            !snapshot.paths.contains_key(*key) && !open.made_by_checks.contains_key(*key)
        };
        open.before_checks = Some(now.keys().filter(is_new).cloned().collect());
        let _ = self.save();
        self.fingerprint_of(now)
    }

    /// While checks run, the files that were the project's before them.
    pub(crate) async fn fingerprint(&self) -> Fingerprint {
        self.fingerprint_of(self.list_now().await.unwrap_or_default())
    }

    fn fingerprint_of(&self, now: BTreeMap<String, Found>) -> Fingerprint {
        let new = self.state.open.as_ref().and_then(|open| open.before_checks.as_ref());
        let (Some(snapshot), Some(new)) = (&self.snapshot, new) else {
            return Fingerprint::default();
        };
        let files = now.into_iter().filter(|(key, found)| {
            !found.stamp.is_folder() && (snapshot.paths.contains_key(key) || new.contains(key))
        });
        Fingerprint(files.map(|(key, found)| (key, found.stamp)).collect())
    }

    /// Between parts, the stamps of all the project's files.
    pub(crate) async fn fingerprint_at_rest(&self) -> Option<Fingerprint> {
        self.rules.as_ref()?;
        let scan = self.storage.scanner(self.rule_source().await).scan().await.ok()?;
        drop_off_thread(self.storage.listings.take());
        let files = scan.found.into_iter().filter(|(key, found)| {
            !found.stamp.is_folder() && !self.state.left_by_checks.contains(key)
        });
        Some(Fingerprint(files.map(|(key, found)| (key, found.stamp)).collect()))
    }

    /// What a check leaves behind, such as a cache, is not the agent's work.
    pub(crate) async fn after_checks(&mut self) {
        if self.state.open.as_ref().is_none_or(|open| open.before_checks.is_none()) {
            return;
        }
        let now = self.list_now().await.unwrap_or_default();
        let (Some(snapshot), Some(open)) = (&self.snapshot, &mut self.state.open) else { return };
        let of_agent = open.before_checks.take().unwrap_or_default();
        for (key, found) in now {
            if !snapshot.paths.contains_key(&key) && !of_agent.contains(&key) {
                open.made_by_checks.insert(key, found.stamp.changed);
            }
        }
        let _ = self.save();
    }

    /// `written` holds the paths that the file tools wrote. Once `hurry` is cancelled, files are
    /// compared by their stamps alone.
    pub(crate) async fn close(
        &mut self,
        written: &BTreeSet<String>,
        hurry: &CancellationToken,
    ) -> io::Result<()> {
        if self.state.open.is_some() && self.snapshot.is_none() {
            match self.stored("snapshot.json").require() {
                Ok(snapshot) => self.snapshot = Some(snapshot),
                Err(error) => self.give_up(&error),
            }
        }
        self.after_checks().await;
        let comparison = self.compare(hurry).await;
        let (Some(comparison), Some(snapshot), Some(open)) =
            (comparison, &self.snapshot, &self.state.open)
        else {
            // A stop can cut a snapshot short.
            if self.presence.take().is_some() {
                self.release_unneeded();
            }
            return Ok(());
        };
        let comparison = comparison?;

        let is_there = |key: &&String| matches!(look_up(&self.storage.root, key), Ok(Some(_)));
        let mut unseen: BTreeSet<_> = written.iter().filter(is_there).cloned().collect();
        unseen.retain(|key| {
            !snapshot.paths.contains_key(key) && !comparison.changes.contains_key(key)
        });
        self.warnings.extend(warnings::of_comparison(&comparison, unseen));
        self.state.left_by_checks.extend(open.made_by_checks.keys().cloned());
        self.note_turn(&comparison);
        self.state.opaque_changes.extend(comparison.opaque_changes);
        self.state.add(comparison.changes, comparison.index_changes);
        self.state.left_by_checks.retain(|key| {
            let is_file = |found: Found| !found.stamp.is_folder();
            !self.state.changes.contains_key(key)
                && look_up(&self.storage.root, key).ok().flatten().is_some_and(is_file)
        });
        self.state.open = None;
        drop_off_thread((self.snapshot.take(), self.storage.listings.take()));
        self.save()?;

        self.presence = None;
        self.warnings = self.take_warnings();
        presence::forget_other_runs(&self.storage.run);
        self.release_unneeded();
        Ok(())
    }

    /// `None` if no part is open.
    async fn compare(&self, hurry: &CancellationToken) -> Option<io::Result<Comparison>> {
        let open = self.state.open.as_ref()?;
        let comparer = Comparer {
            storage: &self.storage,
            snapshot: self.snapshot.as_ref()?,
            rules: self.rule_source().await,
            made_by_checks: &open.made_by_checks,
            others: &self.other_writers(open),
            hurry,
        };
        Some(comparer.compare().await)
    }

    fn other_writers(&self, open: &OpenPart) -> OtherWriters {
        let Storage { run, root, env, .. } = &self.storage;
        let others = presence::other_runs(run);
        let mut written_alone = BTreeSet::new();
        if !others.is_empty()
            && let Ok(store) = Store::of(env)
        {
            written_alone = presence::written_by(run, root);
            for other in &others {
                written_alone = &written_alone - &presence::written_by(&store.at(&other.id), root);
            }
        }
        let other_run_since = others.iter().map(|other| other.since).min();
        OtherWriters { killed_at: open.killed_at, other_run_since, written_alone }
    }

    /// With no part open, only the two sides of each change are needed.
    fn release_unneeded(&mut self) {
        let _ = self.stored("snapshot.json").remove();
        let versions = self.state.versions();
        if !versions.iter().any(|version| matches!(version.content, Content::Git(_))) {
            self.storage.borrowed.remove();
        }
        let needed: HashSet<_> = versions.iter().filter_map(|version| version.digest()).collect();
        self.storage.copies.release_all_but(&needed);
    }
}

fn paths_of(changes: &BTreeMap<String, Change>) -> Vec<String> {
    let mut keys = BTreeSet::new();
    for (key, change) in changes {
        match &change.listing {
            Listing::ByName if change.is_of_a_file() => keys.insert(key.clone()),
            Listing::Within(folder) => keys.insert(format!("{folder}/")),
            Listing::ByName | Listing::Ignored => continue,
        };
    }
    keys.iter().map(|key| shown(key)).collect()
}
