//! Answers what a server asks of its client. Nobody is there, so nothing is waited for.
#![expect(
    deprecated,
    reason = "roots are deprecated from 2026-07-28 on, and older servers rely on them"
)]

use std::sync::Arc;

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, Implementation,
    ListRootsResult, ProgressNotificationParam, ProtocolVersion, Root,
};
use rmcp::service::{NotificationContext, RequestContext, RoleClient};
use rmcp::{ClientHandler, ErrorData};
use serde_json::{Map, Value, json};

use super::shared::Shared;
use crate::event::EventKind;
use crate::text;

pub(crate) struct Handler {
    pub(crate) server: String,
    pub(crate) revision: ProtocolVersion,
    pub(crate) shared: Arc<Shared>,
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
        let defaults = match request {
            ElicitRequestParams::FormElicitationParams { requested_schema, .. } => {
                defaults_of(&json!(requested_schema))
            }
            _ => None,
        };
        let mut result = ElicitResult::new(if defaults.is_some() {
            ElicitationAction::Accept
        } else {
            ElicitationAction::Decline
        });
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
