//! The mock agent, for trying out what surrounds a run.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::{Host, Message, Runner};
use crate::conversation::{CallResult, FileTouch};
use crate::event::{EventKind, Failure, FailureKind};
use crate::journal::Record;

const FILE: &str = ".reckon-mock.md";

pub(super) struct Mock {
    cwd: PathBuf,
    prompts: Vec<String>,
}

impl Mock {
    pub(super) fn new(cwd: &Path) -> Self {
        Self { cwd: cwd.to_owned(), prompts: Vec::new() }
    }

    /// A rename replaces a link that a repository may have put there, and does not follow it.
    fn write(&self, path: &Path) -> std::io::Result<()> {
        let prompts = self.prompts.join("\n\n");
        let text = format!("# Mock run\n\nNo model was called. The prompt was:\n\n{prompts}\n");
        crate::files::replace(path, text.as_bytes(), 0o666)
    }
}

#[async_trait]
impl Runner for Mock {
    fn restore(&mut self, record: Record) {
        if let Record::Message { purpose, text } = record
            && purpose.is_users()
        {
            self.prompts.push(text);
        }
    }

    async fn respond(
        &mut self,
        message: Option<Message>,
        host: &dyn Host,
    ) -> Result<String, Failure> {
        if let Some(Message { purpose, text }) = message {
            self.restore(host.record(Record::Message { purpose, text })?);
        }
        host.before_write().await;
        let path = self.cwd.join(FILE);
        let call_id = "mock".to_owned();
        let tool = "Write".to_owned();
        let input = serde_json::json!({ "file_path": FILE });
        host.record(Record::CallStarted {
            index: 0,
            call_id: call_id.clone(),
            tool: tool.clone(),
            input,
        })?;
        let written = self.write(&path).map_err(|error| {
            Failure::new(FailureKind::Io, format!("cannot write {FILE}: {error}"))
        });
        let text = written.as_ref().map_or_else(Failure::to_string, |()| format!("Wrote {FILE}."));
        let result = CallResult { text, is_error: written.is_err(), ..CallResult::default() };
        let file = written.is_ok().then(|| FileTouch {
            path: path.to_string_lossy().into_owned(),
            written: true,
            version: None,
        });
        host.record(Record::CallFinished {
            index: 0,
            call_id,
            tool,
            result,
            duration_ms: 0,
            diff: None,
            file,
            more_files: Vec::new(),
        })?;
        written?;
        let text = format!(
            "This is the mock agent: no model was called, and the task was not done. The \
             prompt is in {FILE}."
        );
        host.show(EventKind::Text { text: text.clone() });
        Ok(text)
    }

    fn interrupt(&mut self, _: &dyn Host) -> Result<(), Failure> {
        Ok(())
    }
}
