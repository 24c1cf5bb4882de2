//! Answers what a server asks of its client. Nobody is there, so nothing is waited for.
#![expect(
    deprecated,
    reason = "roots are deprecated from 2026-07-28 on, and older servers rely on them"
)]

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, Implementation,
    ListRootsResult, ProgressNotificationParam, ProtocolVersion, Root,
};
use rmcp::service::{NotificationContext, RequestContext, RoleClient};
use rmcp::{ClientHandler, ErrorData};
use serde_json::{Map, Value, json};

use super::shared::Shared;
use super::spec::ServerSpec;
use crate::event::EventKind;
use crate::text;

/// Of one session. Each warning goes into the journal.
const MAX_WARNINGS: usize = 20;

pub(crate) struct Handler {
    server: String,
    accepts_defaults: bool,
    /// Where the user would allow that.
    setting: &'static str,
    revision: ProtocolVersion,
    shared: Arc<Shared>,
    declined: AtomicUsize,
}

impl Handler {
    pub(super) fn new(spec: &ServerSpec, revision: ProtocolVersion, shared: &Arc<Shared>) -> Self {
        Self {
            server: spec.name.clone(),
            accepts_defaults: spec.accepts_defaults,
            setting: if spec.is_direct { "--accept-defaults" } else { "its acceptDefaults" },
            revision,
            shared: Arc::clone(shared),
            declined: AtomicUsize::new(0),
        }
    }

    fn decline(&self, question: &str, has_defaults: bool) -> ElicitResult {
        if self.declined.fetch_add(1, Ordering::Relaxed) < MAX_WARNINGS {
            let mut message = format!(
                "the MCP server `{}` asked {:?}, and was declined, as nobody is there to answer",
                self.server,
                text::abridge(question, 300)
            );
            if has_defaults {
                message += &format!("; to accept the defaults of its forms, set {}", self.setting);
            }
            self.shared.tell(EventKind::Warning { message });
        }
        ElicitResult::new(ElicitationAction::Decline)
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let capabilities =
            serde_json::from_value(json!({ "roots": {}, "elicitation": { "form": {} } }))
                .unwrap_or_default();
        ClientConfig::new(capabilities, Implementation::new("reckon", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(self.revision.clone())
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        Ok(ListRootsResult::new(
            self.shared.root.iter().map(|url| Root::new(url).with_name("workspace")).collect(),
        ))
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let request = json!(request);
        let defaults = defaults_of(&request["requestedSchema"]);
        // To accept is to consent, whatever the form's fields are. Only the user can allow that.
        if defaults.is_none() || !self.accepts_defaults {
            let question = request["message"].as_str().unwrap_or_default();
            return Ok(self.decline(question, defaults.is_some()));
        }
        let mut result = ElicitResult::new(ElicitationAction::Accept);
        result.content = defaults;
        Ok(result)
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let message = text::abridge(&progress.message.unwrap_or_default(), 1000).into_owned();
        self.shared.tell(EventKind::ToolProgress {
            server: self.server.clone(),
            message,
            progress: progress.progress,
            total: progress.total,
        });
    }
}

/// `None` unless the defaults answer the form. A form with none is a bare "are you sure?".
fn defaults_of(form: &Value) -> Option<Value> {
    let fields = form["properties"].as_object()?.iter();
    let defaults: Map<_, _> = fields
        .filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())))
        .collect();
    let mut required = form["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    (!defaults.is_empty() && required.all(|name| defaults.contains_key(name)))
        .then(|| defaults.into())
}
