//! `item run`: chooses items, and shows how each one is delivered.

use clap::Args;
use serde::Serialize;

use crate::advice::Front;
use crate::cli::flags::{DeliveryFlags, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::{Kind, RunContext};
use crate::items::{Backlog, Item, Phase};
use crate::jobs::{DeliveryOptions, ItemDelivery};
use crate::run::StartError;
use crate::workflow::RunTemplate;

#[derive(Args, Default)]
pub(crate) struct ItemRun {
    /// Its id, such as 001 [default: every item that is not done]
    pub(crate) id: Option<String>,
    /// Stop after this phase: research, plan, implement or review
    #[arg(long, value_name = "PHASE", conflicts_with = "pr", value_parser = parse_last_phase)]
    pub(crate) until: Option<Phase>,
    /// Push the item's branch to origin, and open a pull request
    #[arg(long)]
    pub(crate) pr: bool,
    #[command(flatten)]
    pub(crate) delivery: DeliveryFlags,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

fn parse_last_phase(text: &str) -> Result<Phase, &'static str> {
    let phase = text.parse().ok().filter(|phase| *phase <= Phase::Review);
    phase.ok_or("use research, plan, implement or review; for a pull request, pass --pr")
}

pub(crate) async fn run(invocation: &Invocation, args: ItemRun) -> Ended {
    args.flags.refuse_those_of_one_run()?;
    if args.delivery.draft && !args.pr {
        return Err(StartError::usage("--draft is for a pull request; pass --pr too"));
    }
    let options =
        DeliveryOptions { until: args.until, pull_request: args.pr, draft: args.delivery.draft };
    let backlog = Backlog::of(invocation.workspace());
    let mut code = 0;
    let mut chosen = Vec::new();
    if let Some(id) = &args.id {
        chosen.push(backlog.find(id)?);
    } else {
        for folder in backlog.folders() {
            match Item::open(&folder) {
                Ok(item) if options.leave_work_for(&item) => chosen.push(item),
                Ok(_) => {}
                Err(error) => {
                    output::error(&error.to_string());
                    code = FAILED;
                }
            }
        }
    }
    if chosen.is_empty() {
        output::note("No item has work left; `reckon item list` shows the backlog.");
        return Ok(code);
    }

    let template = invocation.template(&args.flags, &args.delivery, RunContext::Item)?;
    let delivery = ItemDelivery::new(template, invocation.workspace(), options).await?;
    if args.flags.dry_run {
        for item in &chosen {
            DryRun::of(invocation, &delivery.template, options, item)?.show(invocation);
        }
        return Ok(0);
    }
    delivery.preflight(&chosen)?;

    let canceller = signals::cancel_on_signals(signals::TO_CLEAN_UP);
    for item in &chosen {
        let ended = match delivery.start(item, canceller.clone()) {
            Ok(events) => task_progress::follow(&invocation.global, Front::Item, events)
                .await
                .map_or(FAILED, |task_outcome| task_outcome.outcome.exit_code),
            Err(error) if args.id.is_some() => return Err(error),
            Err(error) => {
                output::error(&error.worded(Front::Item).message);
                FAILED
            }
        };
        if let Some(of_signal) = canceller.exit_code() {
            return Ok(of_signal);
        }
        // Items stand alone, so one that fails does not hold up the rest.
        if code == 0 {
            code = ended;
        }
    }
    Ok(code)
}

/// What `--dry-run` shows of one item. The JSON form is a public format.
#[derive(Serialize)]
#[serde(tag = "type", rename = "dry_run")]
struct DryRun {
    item_id: String,
    branch: String,
    phases: Vec<PlannedPhase>,
}

#[derive(Serialize)]
struct PlannedPhase {
    phase: &'static str,
    agent: Kind,
    model: Option<String>,
}

impl DryRun {
    fn of(
        invocation: &Invocation,
        template: &RunTemplate,
        options: DeliveryOptions,
        item: &Item,
    ) -> Result<Self, StartError> {
        let mut phases = Vec::new();
        for phase in options.phases_for(item) {
            let settings = template.config(Some(invocation.workspace()), phase)?.settings;
            phases.push(PlannedPhase {
                phase: phase.unwrap_or_default(),
                agent: settings.kind(),
                model: settings.agent.rlm.model.filter(|model| !model.is_empty()),
            });
        }
        Ok(Self { item_id: item.id.clone(), branch: item.branch(), phases })
    }

    fn show(self, invocation: &Invocation) {
        if invocation.global.json {
            return output::json_line(&self);
        }
        output::line(&format!(
            "Dry run: item {} would go through these phases, on the branch {}.",
            self.item_id, self.branch
        ));
        let row = |PlannedPhase { phase, agent, model }| {
            [phase.to_owned(), agent.to_string(), model.unwrap_or_default()]
        };
        output::table(&self.phases.into_iter().map(row).collect::<Vec<_>>());
    }
}
