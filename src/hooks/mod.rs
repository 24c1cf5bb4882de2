//! Runs the hooks of one event, and says what they decided. Knows no tool and no loop.

mod occasion;
mod reply;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::occasion::{CallFacts, Occasion, SubAgent};
use self::reply::Reply;
use crate::config::{Allowlist, Hook, HookEvent, Matcher, Rule};
use crate::event::{Failure, FailureKind, HookRun, HookVerdict, millis};
use crate::permissions::{Denial, Permissions, Places};
use crate::process::{Launch, Shell, Supervisor};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// Whoever waits for a run's outcome waits for these too.
const DEFAULT_TIMEOUT_AT_END: Duration = Duration::from_secs(10);

pub(crate) struct Hooks {
    hooks: Vec<(Hook, Matcher)>,
    /// For a project's hooks, whose scripts the agent can edit.
    shell: Arc<Shell>,
    /// For the user's own, with no sandbox.
    unconfined: Supervisor,
    session: Session,
    places: Places,
    /// There is a user, whose consent a hook can want.
    pub(crate) is_attended: bool,
}

/// What every hook is told.
#[derive(Clone, Serialize)]
pub(crate) struct Session {
    pub(crate) session_id: String,
    pub(crate) transcript_path: PathBuf,
    pub(crate) cwd: PathBuf,
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    session: &'a Session,
    permission_mode: &'static str,
    #[serde(flatten)]
    agent: Option<&'a SubAgent>,
    #[serde(flatten)]
    occasion: &'a Occasion<'a>,
}

/// What the hooks of one event decided together.
#[derive(Default)]
pub(crate) struct Decision {
    /// For the journal, in the order of the settings.
    pub(crate) runs: Vec<HookRun>,
    /// For the model.
    pub(crate) context: Vec<String>,
    /// Why hooks want the user's consent.
    pub(crate) questions: Vec<String>,
    pub(crate) new_input: Option<serde_json::Map<String, Value>>,
    pub(crate) new_output: Option<String>,
}

impl Hooks {
    pub(crate) fn new(
        hooks: &[Hook],
        shell: Arc<Shell>,
        unconfined: Supervisor,
        session: Session,
        places: Places,
    ) -> Self {
        let with_matcher =
            |hook: &Hook| Some((hook.clone(), Matcher::new(hook.matcher.as_deref()).ok()?));
        Self {
            hooks: hooks.iter().filter_map(with_matcher).collect(),
            shell,
            unconfined,
            session,
            places,
            is_attended: false,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    /// Whether any would run. One may write, so the run must first be ready for that.
    pub(crate) fn wait_for(&self, occasion: &Occasion) -> bool {
        !self.chosen(occasion).is_empty()
    }

    /// One that matches twice runs once.
    fn chosen(&self, occasion: &Occasion) -> Vec<&Hook> {
        let names = occasion.names();
        let mut chosen: Vec<&Hook> = Vec::new();
        for (hook, matcher) in self.hooks.iter().filter(|(hook, _)| hook.event == occasion.event())
        {
            if (names.is_empty() || names.iter().any(|name| matcher.takes(name)))
                && self.meets_condition(hook, occasion)
                && !chosen.iter().any(|other| other.handler == hook.handler)
            {
                chosen.push(hook);
            }
        }
        chosen
    }

    /// A call meets a rule if that would deny it.
    fn meets_condition(&self, hook: &Hook, occasion: &Occasion) -> bool {
        let Some((written, call)) = hook.handler.condition.as_ref().zip(occasion.call()) else {
            return true;
        };
        let rule = Rule::new(written);
        if !rule.is_about(call.tool_name) || rule.pattern.is_none() {
            return rule.is_about(call.tool_name);
        }
        let denial = Denial { project_folder: hook.project_folder.clone(), ..Denial::of(rule, "") };
        let rules = Permissions::new(Allowlist::everything(), vec![denial], self.places.clone());
        rules.check_call(call.tool_name, call.tool_input).is_err()
    }

    /// They run side by side.
    pub(crate) async fn run(&self, occasion: &Occasion<'_>, agent: Option<&SubAgent>) -> Decision {
        let input = Input { session: &self.session, permission_mode: "dontAsk", agent, occasion };
        let input = serde_json::to_string(&input).unwrap_or_default() + "\n";
        let running = self.chosen(occasion).into_iter().map(async |hook| {
            let began = Instant::now();
            (hook, self.run_one(hook, &input).await, began.elapsed())
        });
        let mut decision = Decision::default();
        for (hook, mut reply, duration) in join_all(running).await {
            if let Some(question) = reply.question.filter(|_| self.is_attended) {
                reply.verdict = HookVerdict::Passed;
                reply.message.clear();
                decision.questions.push(question);
            }
            decision.context.extend(reply.context);
            decision.new_input = reply.new_input.or(decision.new_input);
            decision.new_output = reply.new_output.or(decision.new_output);
            decision.runs.push(HookRun {
                event: hook.event.to_string(),
                command: hook.handler.line(),
                call_id: occasion.call().map(|call| call.tool_use_id.to_owned()),
                verdict: reply.verdict,
                message: reply.message,
                duration_ms: millis(duration),
            });
        }
        decision
    }

    async fn run_one(&self, hook: &Hook, input: &str) -> Reply {
        let project = self.places.top.join(hook.project_folder.clone().unwrap_or_default());
        let project = project.components().as_path().to_string_lossy().into_owned();
        let command = hook.handler.command.clone().unwrap_or_default();
        let expand = |word: &String| word.replace("${CLAUDE_PROJECT_DIR}", &project);
        let (program, args) = match &hook.handler.args {
            Some(args) => (expand(&command), args.iter().map(expand).collect()),
            None => ("bash".to_owned(), vec!["-c".to_owned(), command]),
        };
        let env = BTreeMap::from([("CLAUDE_PROJECT_DIR".to_owned(), project)]);
        let launch = Launch { program, args, cwd: self.shell.cwd().to_owned(), env };
        let supervisor =
            if hook.project_folder.is_some() { self.shell.supervisor() } else { &self.unconfined };
        let default = if hook.event == HookEvent::SessionEnd {
            DEFAULT_TIMEOUT_AT_END
        } else {
            DEFAULT_TIMEOUT
        };
        let given =
            hook.handler.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let limit = given.filter(|limit| !limit.is_zero()).unwrap_or(default);
        match supervisor.exchange(&launch, input.as_bytes(), limit).await {
            Ok(answer) => Reply::of(hook, &answer, limit),
            Err(error) => Reply::failed(format!("it could not start: {error}")),
        }
    }

    /// Ends what the user's own hooks have left running.
    pub(crate) async fn shut_down(&self) {
        self.unconfined.shut_down().await;
    }
}

impl Decision {
    /// Why the hooks block what was about to happen, if they do.
    pub(crate) fn objection(&self) -> Option<String> {
        let blocking = self.runs.iter().filter(|run| run.verdict == HookVerdict::Blocked);
        blocking.map(|run| run.message.clone()).reduce(|all, next| format!("{all}\n{next}"))
    }

    /// Fails if a hook ends the run.
    pub(crate) fn check_run_goes_on(&self) -> Result<(), Failure> {
        match self.runs.iter().find(|run| run.verdict == HookVerdict::Stopped) {
            Some(HookRun { event, message, .. }) => Err(Failure::new(
                FailureKind::Hook,
                format!("a {event} hook ended the run: {message}"),
            )),
            None => Ok(()),
        }
    }

    /// What follows a message or a result. Empty if they have nothing to add.
    pub(crate) fn addition(&self) -> String {
        self.context.iter().map(|text| format!("\n\n<hook>\n{text}\n</hook>")).collect()
    }
}
