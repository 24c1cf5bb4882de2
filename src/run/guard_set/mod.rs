//! The guards of one run, and their dealings with those of other runs.
//!
//! A run that arms while another is at work takes over that one's baseline for the files that both
//! guard, so neither puts back what the other planted. A run that finds the baseline of a killed
//! one restores it first.

mod roster;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use parking_lot::Mutex;

use self::roster::{Entry, Neighbour, Roster, Territory};
use super::RunSpec;
use crate::config::{PROJECT_FILES, PROJECT_FOLDER, SandboxMode};
use crate::environment::Environment;
use crate::files;
use crate::journal::{RunFolder, Store};
use crate::runners::{SettingsBaseline, SettingsGuard, SettingsPlaces};
use crate::sandbox::git_common_dir;
use crate::workspace::file_backup::PathKey;
use crate::workspace::git_guard::{Baseline, GitGuard};
use crate::workspace::listings::Listings;
use crate::workspace::restorer::{Findings, Report};

/// How long to wait while another run arms or restores.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same for a run that is ending, perhaps on a signal.
const PATIENCE_AT_THE_END: Duration = Duration::from_secs(1);

/// Both guards of some run.
struct Pair {
    workspace: PathBuf,
    git: GitGuard,
    settings: SettingsGuard,
}

#[derive(Default)]
struct Baselines {
    git: Option<Baseline>,
    settings: Option<SettingsBaseline>,
}

#[derive(Default)]
struct Reports {
    git: Report,
    settings: Report,
}

impl Reports {
    /// Whether something planted may still be there, so that the next run must try again.
    fn is_stuck(&self) -> bool {
        !self.git.stuck.is_empty() || !self.settings.stuck.is_empty()
    }
}

impl Pair {
    fn of(run: &RunFolder, workspace: &Path, env: &Environment) -> Self {
        Self {
            workspace: workspace.to_owned(),
            git: GitGuard::new(workspace, &run.baseline(), env),
            settings: SettingsGuard::new(&run.baseline()),
        }
    }

    fn load(&self, places: Option<&SettingsPlaces>) -> io::Result<Baselines> {
        Ok(Baselines { git: self.git.load()?, settings: self.settings.load(places)? })
    }

    fn save(&self, baselines: &Baselines) -> io::Result<()> {
        if let Some(baseline) = &baselines.git {
            self.git.save(baseline)?;
        }
        if let Some(baseline) = &baselines.settings {
            self.settings.save(baseline)?;
        }
        Ok(())
    }

    /// Removes the stored baselines too, unless they are still needed.
    async fn restore(
        &self,
        baselines: &Baselines,
        spare_after: Option<SystemTime>,
        watches_backlog: bool,
    ) -> Reports {
        let mut reports = Reports::default();
        if let Some(baseline) = &baselines.settings {
            reports.settings = self.settings.restore(baseline, spare_after);
        }
        if let Some(baseline) = &baselines.git {
            reports.git = self.git.restore(baseline, spare_after, watches_backlog).await;
        }
        if !reports.is_stuck() {
            self.git.forget();
            self.settings.forget();
        }
        reports
    }

    fn worded(&self, reports: &Reports) -> Findings {
        let mut findings = self.git.worded(&reports.git);
        findings.add(self.settings.worded(&reports.settings, &self.workspace));
        findings
    }
}

pub(super) struct GuardSet {
    run: RunFolder,
    env: Environment,
    own: Pair,
    /// A read-only sandbox needs no git guard, and with the sandbox off the user wants none.
    arms_git: bool,
    cli_places: Option<SettingsPlaces>,
    /// The phases of an item are there to write the backlog.
    watches_backlog: bool,
    /// The project's config files that this run has read, or would have.
    configs: Vec<PathBuf>,
    territory: Territory,
    roster: Option<Roster>,
    /// Kept here too, so that a full disk does not disarm the guards.
    armed: Mutex<Option<Arc<Baselines>>>,
    entry: Mutex<Option<Entry>>,
}

impl GuardSet {
    /// With `cli_places`, the settings of the run's CLI are guarded too.
    pub(super) fn new(spec: &RunSpec, cli_places: Option<SettingsPlaces>) -> Self {
        let workspace = &spec.workspace;
        let env = &workspace.env;
        let mut outside = Vec::from_iter(git_common_dir(&workspace.root).map(PathKey));
        outside.extend(cli_places.iter().flat_map(SettingsPlaces::all).cloned());
        let folders = files::up_to_workspace(&workspace.cwd).map(|it| it.join(PROJECT_FOLDER));
        let home_and_runs = env.reckon_home().ok().zip(Store::of(env).ok());
        Self {
            run: workspace.run_folder.clone(),
            env: env.clone(),
            own: Pair::of(&workspace.run_folder, &workspace.root, env),
            arms_git: spec.tools.sandbox.mode == SandboxMode::Workspace,
            cli_places,
            watches_backlog: !spec.is_in_workflow(),
            configs: folders.flat_map(|it| PROJECT_FILES.map(|name| it.join(name))).collect(),
            territory: Territory::new(&workspace.root, outside),
            roster: home_and_runs.map(|(home, runs)| Roster::new(&home, runs)),
            armed: Mutex::new(None),
            entry: Mutex::new(None),
        }
    }

    /// Puts back what killed runs left behind, and checks that no run planted this one's config.
    /// `last_active` is when an earlier part of this same run was last at work.
    pub(super) async fn recover(&self, last_active: SystemTime) -> Findings {
        let mut findings = Findings::default();
        let _turn = self.take_turn_among_neighbours(PATIENCE).await;
        let is_own_done = self.recover_run(&self.run, &self.own, last_active, &mut findings).await;
        for neighbour in self.neighbours() {
            if neighbour.run.id == self.run.id {
                if is_own_done && let Some(entry) = neighbour.abandoned {
                    entry.remove();
                }
            } else if neighbour.abandoned.is_some() {
                self.recover_neighbour(neighbour, &mut findings).await;
            } else {
                findings.errors.extend(self.check_configs_against(&neighbour).await);
            }
        }
        findings
    }

    /// Puts back what runs left behind that were killed since `recover`.
    pub(super) async fn recover_neighbours(&self) -> Findings {
        let mut findings = Findings::default();
        let _turn = self.take_turn_among_neighbours(PATIENCE).await;
        for neighbour in self.neighbours() {
            if neighbour.run.id != self.run.id && neighbour.abandoned.is_some() {
                self.recover_neighbour(neighbour, &mut findings).await;
            }
        }
        findings
    }

    /// Notes how the guarded files are now, unless it is armed already.
    pub(super) async fn arm(&self, listings: Listings) -> Findings {
        let mut findings = Findings::default();
        let Some(roster) = &self.roster else { return findings };
        if (!self.arms_git && self.cli_places.is_none()) || self.armed.lock().is_some() {
            return findings;
        }
        let _turn = roster.take_turn(PATIENCE).await;
        let mut earlier = Vec::new();
        for neighbour in self.neighbours().into_iter().filter(|it| it.run.id != self.run.id) {
            if neighbour.abandoned.is_some() {
                self.recover_neighbour(neighbour, &mut findings).await;
            } else {
                earlier.extend(self.pair_of(&neighbour).load(None));
            }
        }

        let mut baselines = Baselines::default();
        let mut gaps = Vec::new();
        if self.arms_git {
            let own = baselines.git.insert(self.own.git.survey(listings).await);
            for theirs in earlier.iter().filter_map(|theirs| theirs.git.as_ref()) {
                own.inherit(theirs);
            }
            gaps.append(&mut own.gaps);
        }
        if let Some(places) = &self.cli_places {
            let own = baselines.settings.insert(SettingsBaseline::take(places.clone()));
            for theirs in earlier.iter().filter_map(|theirs| theirs.settings.as_ref()) {
                own.inherit(theirs);
            }
            gaps.append(&mut own.gaps);
        }
        for gap in gaps {
            findings.warnings.push(format!("planted hooks and settings may be missed: {gap}"));
        }

        match self.own.save(&baselines).and_then(|()| roster.enter(&self.run, &self.territory)) {
            Ok(entry) => *self.entry.lock() = Some(entry),
            Err(error) => findings.warnings.push(format!(
                "if this run is killed, changes to hooks and settings will not be undone: {error}"
            )),
        }
        *self.armed.lock() = Some(Arc::new(baselines));
        findings
    }

    /// Puts back what changed since `arm`, and disarms.
    pub(super) async fn restore(&self) -> Findings {
        let Some(baselines) = self.armed.lock().clone() else { return Findings::default() };
        let _turn = self.take_turn_among_neighbours(PATIENCE_AT_THE_END).await;
        let reports = self.own.restore(&baselines, None, self.watches_backlog).await;
        *self.armed.lock() = None;
        if let Some(entry) = self.entry.lock().take()
            && !reports.is_stuck()
        {
            entry.remove();
        }
        self.own.worded(&reports)
    }

    /// Puts back the CLI's settings alone, and stays armed.
    pub(super) fn restore_cli_settings(&self) -> Findings {
        let armed = self.armed.lock().clone();
        let Some(baseline) = armed.as_ref().and_then(|armed| armed.settings.as_ref()) else {
            return Findings::default();
        };
        let settings = self.own.settings.restore(baseline, None);
        self.own.worded(&Reports { settings, ..Reports::default() })
    }

    fn neighbours(&self) -> Vec<Neighbour> {
        self.roster.iter().flat_map(|roster| roster.neighbours(&self.territory)).collect()
    }

    fn pair_of(&self, neighbour: &Neighbour) -> Pair {
        Pair::of(&neighbour.run, &neighbour.territory.workspace, &self.env)
    }

    /// A run that is alone with its files waits for nobody.
    async fn take_turn_among_neighbours(&self, patience: Duration) -> Option<std::fs::File> {
        if self.neighbours().iter().all(|neighbour| neighbour.run.id == self.run.id) {
            return None;
        }
        self.roster.as_ref()?.take_turn(patience).await
    }

    async fn recover_neighbour(&self, neighbour: Neighbour, findings: &mut Findings) {
        let pair = self.pair_of(&neighbour);
        let last_active = neighbour.last_active().await;
        if self.recover_run(&neighbour.run, &pair, last_active, findings).await
            && let Some(entry) = neighbour.abandoned
        {
            entry.remove();
        }
    }

    /// Acts on the baselines that `run` left, if any. Returns whether they are done with.
    async fn recover_run(
        &self,
        run: &RunFolder,
        pair: &Pair,
        last_active: SystemTime,
        findings: &mut Findings,
    ) -> bool {
        let id = &run.id;
        let baselines = match pair.load(self.cli_places.as_ref()) {
            Ok(baselines) => baselines,
            Err(error) => {
                pair.git.forget();
                pair.settings.forget();
                findings.errors.push(format!(
                    "cannot undo what run {id} may have planted: {error}. Check the hooks and \
                     config of git, of reckon and of other agents, and start again"
                ));
                return true;
            }
        };
        let reports = pair.restore(&baselines, Some(last_active), false).await;
        let Findings { warnings, errors } = pair.worded(&reports);
        findings.warnings.extend(warnings.iter().map(|said| format!("after run {id}: {said}")));
        findings.errors.extend(errors.iter().map(|said| format!("after run {id}: {said}")));
        let undone = &reports.git.undone;
        let was_undone = |config: &&PathBuf| {
            config.ancestors().take(2).any(|path| undone.contains(&path.display().to_string()))
        };
        if let Some(config) = self.configs.iter().find(was_undone) {
            findings.errors.push(format!(
                "this run has read {}, which run {id} had changed. It is restored now, so start \
                 again",
                config.display()
            ));
        }
        !reports.is_stuck()
    }

    /// An error, if this run's config is not as it was when a run that is still going began.
    async fn check_configs_against(&self, neighbour: &Neighbour) -> Option<String> {
        if *neighbour.territory.workspace != self.own.workspace {
            return None;
        }
        let guard = self.pair_of(neighbour).git;
        let planted = guard.planted_among(&guard.load().ok()??, &self.configs).await;
        if planted.is_empty() {
            return None;
        }
        Some(format!(
            "{} changed while run {} is at work here, and that run will put it back. Start again \
             when it has ended",
            planted.iter().map(|path| path.display()).join(", "),
            neighbour.run.id
        ))
    }
}
