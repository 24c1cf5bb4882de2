//! What came of starting a server: its tools as the model will get them, and what is wrong with it.

use std::sync::Arc;

use super::connection::Connection;
use super::finding::{Finding, Severity};
use super::listing::{Listed, Offer};
use super::remote_tool::{Operation, RemoteTool};
use super::schema;
use crate::conversation::ToolSpec;
use crate::text;
use crate::tools::Tool;

const MAX_DESCRIPTION: usize = 8000;
const MAX_INSTRUCTIONS: usize = 4000;

pub(crate) struct ServerReport {
    pub(crate) name: String,
    pub(crate) required: bool,
    /// Why it did not start, in the form of a `Fault`.
    pub(crate) failure: Option<String>,
    pub(crate) start_ms: u64,
    pub(crate) revision: Option<String>,
    /// How the server wants to be used.
    pub(crate) instructions: Option<String>,
    /// Each tool that cannot be offered, and why.
    pub(crate) left_out: Vec<(String, String)>,
    pub(crate) tools: Vec<RemoteTool>,
    pub(crate) findings: Vec<Finding>,
    connection: Arc<Connection>,
}

impl ServerReport {
    pub(crate) fn new(
        connection: &Arc<Connection>,
        offer: Result<Offer, String>,
        start_ms: u64,
    ) -> Self {
        let mut report = Self {
            name: connection.spec.name.clone(),
            required: connection.spec.required,
            failure: offer.as_ref().err().cloned(),
            start_ms,
            revision: None,
            instructions: None,
            left_out: Vec::new(),
            tools: Vec::new(),
            findings: Vec::new(),
            connection: Arc::clone(connection),
        };
        let Ok(offer) = offer else { return report };
        report.revision = Some(offer.revision);
        report.instructions = offer
            .instructions
            .map(|text| text::abridge(text.trim(), MAX_INSTRUCTIONS).into_owned());
        for tool in offer.tools {
            let name = tool.name.clone();
            if let Err(why) = report.add(tool) {
                report.left_out.push((name, why));
            }
        }
        report.tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        if offer.has_resources {
            report.tools.extend(RemoteTool::for_resources(connection));
        }
        report
    }

    fn add(&mut self, tool: Listed) -> Result<(), String> {
        if tool.name.is_empty() {
            return Err("it has no name".to_owned());
        }
        if self.tools.iter().any(|other| other.spec.name == tool.name) {
            return Err("an earlier tool has the same name".to_owned());
        }
        let adapted = schema::adapt(&tool.input_schema)?;
        let mut notes = adapted.notes;
        if !tool.output_schema.is_null() && !schema::is_valid(&tool.output_schema) {
            notes.push((Severity::Error, "its outputSchema is not a valid JSON Schema".to_owned()));
        }
        let description = tool.description.as_deref().filter(|text| !text.trim().is_empty());
        match description.map(str::len) {
            None => notes.push((
                Severity::Warning,
                "it has no description, so a model must guess what it does".to_owned(),
            )),
            Some(MAX_DESCRIPTION..) => notes.push((
                Severity::Warning,
                format!("its description is cut to {MAX_DESCRIPTION} bytes"),
            )),
            Some(_) => {}
        }
        self.findings.extend(notes.into_iter().map(|(severity, message)| Finding {
            severity,
            tool: Some(tool.name.clone()),
            message,
        }));
        let description = text::abridge(
            description.or(tool.title.as_deref()).unwrap_or(&tool.name),
            MAX_DESCRIPTION,
        );
        self.tools.push(RemoteTool {
            spec: ToolSpec {
                read_only: tool.read_only,
                ..ToolSpec::new(&tool.name, description, adapted.schema)
            },
            operation: Operation::Call { name: tool.name.clone(), renamed: adapted.renamed },
            connection: Arc::clone(&self.connection),
        });
        Ok(())
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = Arc<dyn Tool>> {
        self.tools.iter().map(|tool| Arc::new(tool.clone()) as Arc<dyn Tool>)
    }

    /// Each tool as the model gets it, with the server's own name for it if it is the server's.
    pub(crate) fn specs(&self) -> impl Iterator<Item = (&ToolSpec, Option<&str>)> {
        self.tools.iter().map(|tool| (&tool.spec, tool.own_name()))
    }

    pub(crate) fn left_out_warnings(&self) -> impl Iterator<Item = String> {
        self.left_out.iter().map(|(tool, why)| {
            format!("the tool {}{tool} is left out: {why}", crate::config::mcp_prefix(&self.name))
        })
    }

    /// Finds out whether the server is still there after its first answers.
    pub(crate) async fn probe(&self) -> Option<Finding> {
        let message =
            format!("after listing its tools, the server {}", self.connection.probe().await?);
        Some(Finding { severity: Severity::Error, tool: None, message })
    }

    /// Everything that the server's author should know, so far.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let error = |tool: Option<&String>, message| Finding {
            severity: Severity::Error,
            tool: tool.cloned(),
            message,
        };
        let failure = self.failure.iter().map(|why| error(None, format!("the server {why}")));
        let junk = self.connection.junk().map(|junk| error(None, junk));
        let left_out = self
            .left_out
            .iter()
            .map(|(tool, why)| error(Some(tool), format!("it is left out: {why}")));
        let idle = (self.failure.is_none() && self.tools.is_empty())
            .then(|| error(None, "the server offers no tools and no resources".to_owned()));
        failure
            .chain(junk)
            .chain(idle)
            .chain(left_out)
            .chain(self.findings.iter().cloned())
            .collect()
    }
}
