//! The `research` phase: an agent reads the project, and writes `research.md`.

use super::mock;
use crate::config::Kind;
use crate::event::Failure;
use crate::items::Phase;
use crate::items::prompt::PromptTemplate;
use crate::items::work::Work;
use crate::sandbox::Writes;

const SAVED: &str = "The research is in research.md.";

fn template() -> PromptTemplate {
    let built_in = include_str!("../prompts/research.md");
    PromptTemplate { phase: Phase::Research.as_str(), built_in, contract }
}

fn contract(folder: &str, _agent: Kind) -> String {
    format!("To finish, write {folder}/research.md. You can write in that folder only.")
}

pub(super) async fn run(work: &mut Work<'_>) -> Result<(), Failure> {
    work.announce(None, "research".to_owned()).await;
    let mut request = work.request(Phase::Research)?;
    if mock::stands_in(work.group, &request) {
        mock::research(work.item)?;
    } else {
        let item = work.item.clone();
        request.allow_tools(&["Write"])?;
        request.limit_writes(Writes::Only(item.folder.clone()));
        if work.request(Phase::Implement)?.allows_commands()? {
            request.allow_confined_commands();
        }
        // An earlier file says nothing of this run's work.
        if item.document("research.md").is_err() {
            let item = item.clone();
            request.end_when(move || item.document("research.md").ok().map(|_| SAVED.to_owned()));
        }
        request.require(move |_| item.document("research.md").map(drop));
        let prompt = work.prompt(&template(), &mut request, &[])?;
        work.run(request, prompt).await?;
    }
    work.enter(Phase::Plan)
}
