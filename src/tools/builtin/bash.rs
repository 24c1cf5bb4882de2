//! The Bash tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::environment::Secrets;
use crate::process::Shell;
use crate::tools::{CallContext, ToolOutput, TypedTool};

const DEFAULT_TIMEOUT_MS: u64 = 120_000;

const DESCRIPTION: &str = "Run a bash command and get its output, and its exit code if that is not \
    0. Each call starts afresh in the working directory, with no stdin and no terminal. A process \
    started with & lives until the run ends; send its output to a file in $TMPDIR. Long output is \
    cut, and the rest saved to a file. Prefer the other tools for reading, searching and \
    editing.";

pub(crate) struct Bash {
    pub(crate) shell: Arc<Shell>,
    pub(crate) secrets: Secrets,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The command to run
    command: String,
    /// In milliseconds (default 120000)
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
        let cannot = |error| format!("bash could not run the command: {error}");
        if args.run_in_background {
            let (group, log) = self.shell.run_in_background(&args.command).await.map_err(cannot)?;
            return Ok(ToolOutput::text(format!(
                "Started in the background; stop it with `kill -- -{group}`. Its output goes to {}",
                log.display()
            )));
        }
        let timeout =
            Duration::from_millis(args.timeout.filter(|ms| *ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS));
        let ran = self
            .shell
            .run_until_cancelled(&args.command, timeout, context.cancellation())
            .await
            .map_err(cannot)?;
        if ran.succeeded() {
            Ok(ToolOutput::text(ran.output))
        } else {
            Err(format!("the command failed.\n{}", ran.output))
        }
    }
}
