//! One streamed call to a real provider, through rig.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use rig_core::ProviderError;
use rig_core::streaming::{Item, StreamEvent};
use tokio::time::{Instant, timeout_at};

use super::errors::classify;
use super::prefix::Prefix;
use super::transport::{Exchange, Transport};
use super::{messages, wires};
use crate::config::ConfigError;
use crate::environment::Secrets;
use crate::event::FailureKind;
use crate::model::{
    Answer, Fragment, FragmentSink, Manner, Model, ModelError, ModelRequest, ModelSetup, catalog,
};

/// A server may send only keep-alives while the model thinks, but not for ever.
const KEEP_ALIVE_PATIENCE: u32 = 12;
/// Of text, thinking and arguments together. That is millions of tokens.
const MAX_CONTENT: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct ProviderModel {
    transport: Arc<Transport>,
    prefix: Arc<Mutex<Prefix>>,
    setup: Arc<ModelSetup>,
    secrets: Secrets,
}

impl ProviderModel {
    pub(crate) fn new(setup: &Arc<ModelSetup>, secrets: &Secrets) -> Result<Self, ConfigError> {
        let transport = Arc::new(Transport::new(setup, secrets)?);
        let setup = Arc::clone(setup);
        Ok(Self { transport, prefix: Arc::default(), setup, secrets: secrets.clone() })
    }
}

#[async_trait]
impl Model for ProviderModel {
    fn fork(&self, _: &str) -> Box<dyn Model> {
        Box::new(Self { prefix: Arc::default(), ..self.clone() })
    }

    fn renew_login(&self) -> bool {
        self.transport.authoriser.renew()
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        manner: &Manner,
        on_fragment: &mut FragmentSink<'_>,
    ) -> Result<Answer, ModelError> {
        let Self { transport, prefix, setup, secrets } = self;
        let failed = |error: ProviderError| classify(&error, &setup.endpoint, secrets);
        let patience = manner.idle * KEEP_ALIVE_PATIENCE;
        let stalled = |_| {
            ModelError::Stalled(format!("the reply made no progress for {} s", patience.as_secs()))
        };
        tracing::debug!(entries = request.history.len(), "calling the model");
        let fields = manner.fields.for_request(request);
        let mut patch = fields.patch(setup, request);
        if let Some(token) = &manner.continuation {
            patch["continuationToken"] = token.as_str().into();
        }
        let http = Exchange {
            transport: Arc::clone(transport),
            prefix: Arc::clone(prefix),
            patch,
            idle: manner.idle,
        };
        let kept = prefix.lock().begin(request);
        let prepared = wires::prepare(request, kept, setup, &fields, http);
        let mut stream = prepared.model.stream(prepared.request).map_err(failed)?;
        let mut deadline = Instant::now() + patience;
        let mut content = 0;
        while let Some(item) = timeout_at(deadline, stream.next()).await.map_err(stalled)? {
            catalog::warm_up_rig();
            if let Item::Event(event) = item.map_err(failed)? {
                deadline = Instant::now() + patience;
                match event {
                    StreamEvent::Text { text, .. } => {
                        content += text.len();
                        on_fragment(Fragment::Text(&text));
                    }
                    StreamEvent::Reasoning { text, .. }
                    | StreamEvent::Arguments { json: text, .. } => {
                        content += text.len();
                        on_fragment(Fragment::Other(text.len()));
                    }
                    _ => {}
                }
            }
            if content > MAX_CONTENT {
                let message = format!(
                    "the reply is larger than the limit of {} MiB; check the base URL, {}",
                    MAX_CONTENT >> 20,
                    setup.endpoint.base_url
                );
                return Err(ModelError::permanent(FailureKind::Provider, message));
            }
        }
        messages::decode(stream.finish().await.map_err(failed)?)
    }
}
