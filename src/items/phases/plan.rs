//! The `plan` phase: an agent writes `plan.md`, and splits the task into stories.

use super::mock;
use crate::config::Kind;
use crate::event::{Failure, FailureKind};
use crate::items::prd::PRD;
use crate::items::prompt::{PromptSection, PromptTemplate, hand_in};
use crate::items::tools::{self, Inbox};
use crate::items::work::Work;
use crate::items::{Item, Phase, Prd, Story};
use crate::run::RunRequest;
use crate::sandbox::Writes;

const SAVED: &str = "The plan is in plan.md, and its stories are in prd.json.";

fn template() -> PromptTemplate {
    let built_in = include_str!("../prompts/plan.md");
    PromptTemplate { phase: Phase::Plan.as_str(), built_in, contract }
}

fn contract(folder: &str, agent: Kind) -> String {
    let example = r#"{"stories": [{"id": "S1", "title": "...", "acceptanceCriteria": ["..."]}]}"#;
    let save = hand_in(agent, "save_prd", example);
    format!("To finish, write {folder}/plan.md, and {save}. You can write in that folder only.")
}

pub(super) async fn run(work: &mut Work<'_>) -> Result<(), Failure> {
    work.announce(None, "plan".to_owned()).await;
    let request = work.request(Phase::Plan)?;
    if !work.checkpoint.is_in_the_middle_of(Phase::Plan) {
        // The stories of an earlier plan must not pass for this one's.
        let folder = &work.item.folder;
        let _ = std::fs::rename(folder.join(PRD), folder.join("prd.old.json"));
    }
    let stories = if mock::stands_in(work.group, &request) {
        mock::plan(work.item)?
    } else {
        ask_agent(work, request).await?
    };
    let prd = Prd::fresh(stories).map_err(|why| Failure::new(FailureKind::Artifact, why))?;
    prd.save(work.item)?;
    work.enter(Phase::Implement)
}

async fn ask_agent(work: &mut Work<'_>, mut request: RunRequest) -> Result<Vec<Story>, Failure> {
    let inbox = tools::save_prd(work.item);
    let item = work.item.clone();
    request.allow_tools(&["Write", "Edit"])?;
    request.offer_tool(inbox.clone())?;
    request.limit_writes(Writes::Only(item.folder.clone()));
    // An earlier plan says nothing of this run's work.
    if item.document("plan.md").is_err() {
        let (item, inbox) = (item.clone(), inbox.clone());
        request.end_when(move || ensure_delivered(&item, &inbox, "").ok().map(|()| SAVED.into()));
    }
    request.require(move |answer| ensure_delivered(&item, &inbox, answer));
    let sections = [PromptSection::document("research", work.item)];
    let prompt = work.prompt(&template(), &mut request, &sections)?;
    work.run(request, prompt).await?;
    Ok(Prd::of(work.item)?.stories)
}

/// The error tells the agent what is missing.
fn ensure_delivered(item: &Item, inbox: &Inbox<Prd>, answer: &str) -> Result<(), String> {
    let handed_in = inbox.demand(answer);
    let stories = match Prd::if_any(item) {
        // The file may also have been written directly.
        Ok(Some(_)) => Ok(()),
        Ok(None) => handed_in,
        Err(error) => Err(error.to_string()),
    };
    match (item.document("plan.md"), stories) {
        (Ok(_), Ok(())) => Ok(()),
        (Err(fault), Ok(())) | (Ok(_), Err(fault)) => Err(fault),
        (Err(one), Err(other)) => Err(format!("{one}, and {other}")),
    }
}
