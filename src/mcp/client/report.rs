//! What came of starting a server: its tools as the model will get them, and what is wrong with it.

use std::sync::Arc;

use super::connection::Connection;
use super::finding::{Finding, Severity};
use super::listing::{Listed, Offer, Prompts, prompts_of};
use super::remote_tool::{Operation, RemoteTool};
use super::schema;
use crate::conversation::ToolSpec;
use crate::text;
use crate::tools::DescribedTool;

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
    /// The server says that its tools may change.
    pub(crate) may_change: bool,
    /// How the list of tools failed to end.
    flaw: Option<Finding>,
    pub(super) connection: Arc<Connection>,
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
            may_change: false,
            flaw: None,
            connection: Arc::clone(connection),
        };
        let Ok(offer) = offer else { return report };
        report.revision = Some(offer.revision);
        report.may_change = offer.may_change;
        report.flaw = offer.flaw;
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

    pub(crate) fn tools(&self) -> impl Iterator<Item = DescribedTool> {
        self.tools.iter().map(|tool| DescribedTool::new(Arc::new(tool.clone())))
    }

    /// Each tool as the model gets it, with the server's own name for it if it is the server's.
    pub(crate) fn specs(&self) -> impl Iterator<Item = (&ToolSpec, Option<&str>)> {
        self.tools.iter().map(|tool| (&tool.spec, tool.own_name()))
    }

    /// What the user should know of tools that are not offered.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let prefix = crate::config::mcp_prefix(&self.name);
        let mut warnings = Vec::new();
        if let Some(Finding { severity: Severity::Error, message, .. }) = &self.flaw {
            warnings.push(format!("the MCP server `{}` may have more tools: {message}", self.name));
        }
        for (tool, why) in &self.left_out {
            warnings.push(format!("the tool {prefix}{tool} is left out: {why}"));
        }
        warnings
    }

    /// Asks the server for them.
    pub(crate) async fn prompts(&self) -> Prompts {
        let listed =
            self.connection.list(|session| async move { prompts_of(&session).await }).await;
        let mut prompts = listed.unwrap_or(Ok(Prompts::default())).unwrap_or_else(|why| {
            let message =
                format!("the server says that it has prompts, but asked for them it {why}");
            Prompts {
                prompts: Vec::new(),
                flaw: Some(Finding::of_server(Severity::Warning, message)),
            }
        });
        // No run suffers from it.
        if let Some(flaw) = &mut prompts.flaw {
            flaw.severity = Severity::Warning;
        }
        prompts
    }

    /// Finds out whether the server is still there after its first answers.
    pub(crate) async fn probe(&self) -> Option<Finding> {
        let why = self.connection.list_again().await?.err()?;
        let message = format!("after listing its tools, the server {why}");
        Some(Finding::of_server(Severity::Error, message))
    }

    /// Everything that the server's author should know, so far.
    pub(crate) fn findings(&self, prompts: &Prompts) -> Vec<Finding> {
        let error = |message| Finding::of_server(Severity::Error, message);
        let mut findings =
            Vec::from_iter(self.failure.iter().map(|why| error(format!("the server {why}"))));
        findings.extend(self.connection.junk().map(error));
        if self.failure.is_none() && self.tools.is_empty() {
            findings.push(if prompts.prompts.is_empty() {
                error("the server offers no tools, no resources and no prompts".to_owned())
            } else {
                let message = "the server offers only prompts, which a run does not use".to_owned();
                Finding::of_server(Severity::Warning, message)
            });
        }
        findings.extend(self.flaw.iter().chain(&prompts.flaw).cloned());
        for (tool, why) in &self.left_out {
            findings.push(Finding {
                tool: Some(tool.clone()),
                ..error(format!("it is left out: {why}"))
            });
        }
        findings.extend(self.findings.iter().cloned());
        findings
    }
}
