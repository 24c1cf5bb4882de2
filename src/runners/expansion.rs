//! Turns a skill or a command into text. Its shell lines are calls of Bash like any other, so they
//! widen nothing.

use std::path::Path;

use async_trait::async_trait;
use serde_json::Map;

use super::Host;
use crate::event::{Failure, HookRun};
use crate::extensions::{Invocation, Piece, Skill};
use crate::journal::Record;
use crate::text;
use crate::tools::{Caller, Identity, Reader, ToolCall, Toolbox, dispatch};

/// Of one shell line.
const MAX_OUTPUT: usize = 20_000;

/// One use of a skill.
pub(crate) struct Expansion<'a> {
    pub(crate) toolbox: &'a Toolbox,
    pub(crate) host: &'a dyn Host,
    /// Of whoever uses it.
    pub(crate) identity: Identity,
    pub(crate) project: &'a Path,
}

impl Expansion<'_> {
    pub(crate) async fn text_of(&self, skill: &Skill, arguments: &str) -> Result<String, Failure> {
        for message in skill.warnings.iter().cloned() {
            self.host.record(Record::Warning { message })?;
        }
        let mut text = String::new();
        for piece in skill.text_for(&Invocation { arguments, project: self.project }) {
            text += &match piece {
                Piece::Text(text) => text,
                Piece::Shell(line) => self.output_of(&line, skill).await?,
            };
        }
        Ok(text)
    }

    async fn output_of(&self, line: &str, skill: &Skill) -> Result<String, Failure> {
        let arguments = Map::from_iter([("command".to_owned(), line.into())]);
        let call = ToolCall { id: format!("/{}", skill.name), tool: "Bash".to_owned(), arguments };
        let output = dispatch(self.toolbox, call, self, self.host.cancellation()).await?;
        let printed = text::abridge(output.result.text.trim_end(), MAX_OUTPUT);
        match output.exit_code {
            Some(0) => Ok(printed.into_owned()),
            // With 126 and 127, the shell could not start it.
            Some(code) if !matches!(code, 126 | 127) => {
                Ok(format!("{printed}\n[`{line}` ended with exit code {code}]"))
            }
            _ => {
                let why = text::abridge(&printed, 500);
                let message = format!("/{} goes without the output of `{line}`: {why}", skill.name);
                self.host.record(Record::Warning { message })?;
                Ok(format!("[`{line}` gave no output: {why}]"))
            }
        }
    }
}

#[async_trait]
impl Caller for Expansion<'_> {
    fn identity(&self) -> Identity {
        Identity { reader: Reader::Script, ..self.identity.clone() }
    }

    async fn before_write(&self) {
        self.host.before_write().await;
    }

    fn record_hook(&self, run: HookRun) -> Result<(), Failure> {
        self.host.record(Record::Hook(run)).map(drop)
    }
}
