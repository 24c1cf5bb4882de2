//! The Bash tool.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use crate::conversation::Unsent;
use crate::environment::Secrets;
use crate::process::{Background, Ending, Overdue, Shell, Terms};
use crate::tools::fs::access::MAX_DATA;
use crate::tools::{CallContext, Reader, ToolOutput, TypedTool};

const DESCRIPTION: &str = "Run a bash command and get its output, and its exit code if that is not \
    0. Each call starts afresh in the working directory, with no stdin and no terminal. A process \
    started with & lives until the run ends; send its output to a file in $TMPDIR. Long output is \
    cut, and the rest saved to a file. Prefer the other tools for reading, searching and \
    editing.";

const MAX_WAITED_FOR: usize = 8;
const WAIT_MUST_LEAD: &str =
    "\n[To wait for a background command, start the line with `wait` and its number.]";

pub(crate) struct Bash {
    pub(crate) shell: Arc<Shell>,
    pub(crate) secrets: Secrets,
    pub(crate) default_timeout: Duration,
    /// How many bytes a result may have.
    pub(crate) room: usize,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The command to run
    command: String,
    /// Stop it after so many ms. Without this, a slow command moves to the background
    timeout: Option<u64>,
    #[serde(default)]
    run_in_background: bool,
}

#[async_trait]
impl TypedTool for Bash {
    type Args = Args;

    fn description(&self) -> &str {
        DESCRIPTION
    }

    async fn run(&self, args: Args, context: &CallContext) -> Result<ToolOutput, String> {
        if args.command.trim().is_empty() || args.command.contains('\0') {
            return Err("the command is empty, or holds a NUL".to_owned());
        }
        if let Some((mask, _)) = self.secrets.masks_in(&args.command).first() {
            return Err(format!(
                "the command was not run: {mask} only stands for a secret, and could overwrite the \
                 real value. Edit and Write keep the real value in a file that holds it."
            ));
        }
        let caller = context.identity();
        let is_for_script = caller.reader == Reader::Script;
        let of_sub_agent = caller.sub_agent.as_ref().map(|memory| &memory.background);
        let background = of_sub_agent.unwrap_or(self.shell.background());
        if args.run_in_background {
            let started = self.shell.run_in_background(&args.command, background).await;
            let (group, log) = started.map_err(cannot)?;
            let mut output = ToolOutput::text(format!(
                "Started in the background; stop it with `kill -- -{group}`. Its output goes to {}",
                log.display()
            ));
            output.result.in_background = true;
            return Ok(ToolOutput { exit_code: is_for_script.then_some(0), ..output });
        }
        let (limit, overdue) = match args.timeout {
            Some(ms @ 1..) => (Duration::from_millis(ms), Overdue::Stop),
            _ => (self.default_timeout, Overdue::MoveToBackground),
        };
        let mut command = args.command;
        let mut reports = String::new();
        let mut time_left = limit;
        if let Some((ids, rest)) = leading_wait(&command, background) {
            let began = Instant::now();
            let ending;
            (reports, ending) = self.wait(&ids, background, limit, context).await;
            let Some(ending) = ending else {
                let skipped =
                    if rest.trim().is_empty() { "" } else { " The rest of the line was not run." };
                let text = format!("{reports}[The wait timed out.{skipped}]");
                return if is_for_script { Err(text) } else { Ok(ToolOutput::text(text)) };
            };
            command = format!("(exit {}){rest}", ending.exit_code());
            time_left = Duration::from_secs(limit.saturating_sub(began.elapsed()).as_secs() + 1);
        }
        let data_bytes = is_for_script.then_some(MAX_DATA);
        let terms = Terms { deadline: time_left, overdue, background, data_bytes };
        let ran = self.shell.run_for_agent(&command, terms, context.cancellation()).await;
        let ran = ran.map_err(cannot)?;
        if is_for_script && ran.is_cut {
            let mib = MAX_DATA >> 20;
            return Err(format!("the command ran, but printed more than {mib} MiB; filter that."));
        }
        let mut output = reports + &ran.output;
        if !background.is_empty() && output.contains("is not a child of this shell") {
            output += WAIT_MUST_LEAD;
        }
        let verdict = match ran.ending {
            Ending::Exited(_) | Ending::Signalled(_) if is_for_script => {
                let exit_code = Some(ran.ending.exit_code());
                return Ok(ToolOutput { exit_code, ..ToolOutput::text(output) });
            }
            Ending::Exited(0) => return Ok(ToolOutput::text(output)),
            Ending::Moved => "the command has not finished",
            _ => "the command failed",
        };
        let mut failed = ToolOutput::error(format!("{verdict}.\n{output}"));
        if matches!(ran.ending, Ending::Exited(_) | Ending::Moved) {
            failed.result.unsent = Some(Unsent::Verdict);
        }
        failed.result.in_background = matches!(ran.ending, Ending::Moved);
        Ok(failed)
    }
}

impl Bash {
    /// How each command stands afterwards, and if all have ended, how the last did.
    async fn wait(
        &self,
        ids: &[i32],
        background: &Background,
        limit: Duration,
        context: &CallContext,
    ) -> (String, Option<Ending>) {
        let all = join_all(ids.iter().map(|id| background.wait_for(*id)));
        context.cancellation().run_until_cancelled(timeout(limit, all)).await;
        let room = self.room / 2 / ids.len();
        let reports = ids.iter().filter_map(|id| background.report(*id, room));
        let (texts, endings): (Vec<_>, Vec<_>) = reports.unzip();
        let endings: Option<Vec<_>> = endings.into_iter().collect();
        (texts.join("\n") + "\n", endings.and_then(|mut all| all.pop()))
    }
}

/// If `command` starts by waiting for background commands: their ids, and what follows. They are no
/// children of the new shell, so its own `wait` could not see them.
fn leading_wait<'a>(command: &'a str, background: &Background) -> Option<(Vec<i32>, &'a str)> {
    static WAIT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*wait((?: +[0-9]+)*) *(?:$|[;&|\n]|2>)").expect("the pattern is valid")
    });
    if background.is_empty() {
        return None;
    }
    let listed = WAIT.captures(command)?.get(1)?;
    let known = |id: &str| id.parse().ok().filter(|id| background.has(*id));
    let mut ids: Vec<_> = listed.as_str().split_whitespace().map(known).collect::<Option<_>>()?;
    if ids.is_empty() {
        ids = background.moved();
    }
    (1..=MAX_WAITED_FOR).contains(&ids.len()).then(|| (ids, &command[listed.end()..]))
}

fn cannot(error: std::io::Error) -> String {
    format!("bash could not run the command: {error}")
}
