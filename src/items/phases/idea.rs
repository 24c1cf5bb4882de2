//! The `idea` phase: notes become items. It comes before any item, so it is no `Phase` of one.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinHandle;

use super::mock;
use crate::config::Kind;
use crate::event::{Failure, Outcome, Status};
use crate::items::prompt::{PromptSection, PromptTemplate, hand_in};
use crate::items::tools::{self, Idea};
use crate::items::{Backlog, Item};
use crate::run::{Canceller, RunRequest, RunStart, StartError};
use crate::sandbox::Writes;
use crate::workflow::commit_text::title;
use crate::workflow::{GeneratedFiles, Reporter, RunGroup, RunTemplate, TaskEvent};

const PHASE: &str = "idea";

fn template() -> PromptTemplate {
    let built_in = include_str!("../prompts/idea.md");
    PromptTemplate { phase: PHASE, built_in, contract }
}

fn contract(_folder: &str, agent: Kind) -> String {
    let example = r#"{"ideas": [{"title": "...", "description": "..."}]}"#;
    format!("To finish, {}.", hand_in(agent, "save_ideas", example))
}

/// Notes that are being split. The work pauses if nobody reads its events.
pub(crate) struct Splitting {
    pub(crate) events: Receiver<TaskEvent>,
    pub(crate) result: JoinHandle<AddedItems>,
}

pub(crate) struct AddedItems {
    pub(crate) items: Vec<Item>,
    pub(crate) outcome: Outcome,
}

/// Has an agent split `notes` into tasks, and adds those to the backlog of `project_dir`.
pub(crate) fn start_splitting(
    template: RunTemplate,
    project_dir: PathBuf,
    notes: String,
    canceller: Canceller,
) -> Result<Splitting, StartError> {
    template.preflight(Some(&project_dir), &project_dir, &[Some(PHASE)])?;
    let settings = template.config(Some(&project_dir), None)?.settings;
    let (reporter, events) = Reporter::new(template.secrets(&settings));
    let mut group = RunGroup::new(template, &settings, reporter, canceller, "");
    let result = tokio::spawn(async move {
        let (items, ending) = match run(&mut group, &project_dir, &notes).await {
            Ok(items) => (items, Ok(Status::Completed)),
            Err(failure) => (Vec::new(), Err(failure)),
        };
        AddedItems { items, outcome: group.conclude(ending).outcome }
    });
    Ok(Splitting { events, result })
}

/// No item is added unless the agent's run ends well.
async fn run(group: &mut RunGroup, project_dir: &Path, notes: &str) -> Result<Vec<Item>, Failure> {
    let mut request = group.template.request(Some(project_dir), project_dir, Some(PHASE))?;
    request.set_variable("RECKON_PHASE", PHASE);
    request.drop_checks_and_tool_choice();
    let ideas = if mock::stands_in(group, &request) {
        vec![mock::idea(group, notes).await]
    } else {
        ask_agent(group, request, project_dir, notes).await?
    };
    let backlog = Backlog::of(project_dir);
    let added = ideas.iter().map(|idea| backlog.add(&title(&idea.title), &idea.description));
    Ok(added.collect::<Result<_, _>>()?)
}

async fn ask_agent(
    group: &mut RunGroup,
    mut request: RunRequest,
    project_dir: &Path,
    notes: &str,
) -> Result<Vec<Idea>, Failure> {
    let inbox = tools::save_ideas();
    request.offer_tool(inbox.clone())?;
    request.limit_writes(Writes::Nothing);
    inbox.demand_of(&mut request, |_| "The tasks are saved.");

    let folders = Backlog::of(project_dir).folders();
    let known_titles =
        folders.iter().filter_map(|folder| Some(Item::open(folder).ok()?.record.title)).join("\n");
    let sections = [
        PromptSection::whole("notes", notes.to_owned()),
        PromptSection::cut("in_the_backlog_already", &known_titles),
    ];
    let is_trusted = group.template.input.trusts_project;
    let prompt = template().render(&mut request, project_dir, is_trusted, None, &sections)?;
    let started_run = group.start(request, RunStart::New { prompt }).await?;
    if let Some(failure) = group.finish(started_run, &mut GeneratedFiles::new()).await.error {
        return Err(failure);
    }

    let secrets = &group.reporter.secrets;
    let masked = |idea: Idea| Idea {
        title: secrets.mask(&idea.title).into_owned(),
        description: secrets.mask(&idea.description).into_owned(),
    };
    Ok(inbox.received().into_iter().flat_map(|given| given.ideas).map(masked).collect())
}
