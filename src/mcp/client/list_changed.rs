//! Hears a server say that its tools have changed. Does not know what they are now.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{JsonRpcMessage, ServerNotification, SubscriptionFilter};
use rmcp::service::{Peer, RoleClient, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long a server has to acknowledge a subscription.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE_BEFORE_SUBSCRIBING_AGAIN: Duration = Duration::from_secs(5);

/// Set while a server's tools may differ from those that it last listed.
#[derive(Clone, Default)]
pub(super) struct Stale(Arc<AtomicBool>);

impl Stale {
    pub(super) fn set(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub(super) fn take(&self) -> bool {
        self.0.swap(false, Ordering::SeqCst)
    }

    /// rmcp hands each notification to a task of its own, which a later answer may overtake. Heard
    /// in the transport, a change is known by the time that the call which made it returns.
    pub(super) fn watch<T>(&self, transport: T) -> Watched<T> {
        Watched { transport, stale: self.clone() }
    }

    /// A stateless server tells only its subscribers. The subscription lasts as long as the guard.
    pub(super) async fn subscribe(&self, peer: Peer<RoleClient>) -> Option<DropGuard> {
        let listen = move || {
            let peer = peer.clone();
            let filter = SubscriptionFilter::builder().tools_list_changed().build();
            async move { timeout(PATIENCE, peer.listen(filter)).await.ok()?.ok() }
        };
        let mut current = Some(listen().await?);
        let stale = self.clone();
        let follow = async move {
            loop {
                if let Some(mut subscription) = current {
                    while let Ok(Some(_)) = subscription.next().await {}
                }
                sleep(PAUSE_BEFORE_SUBSCRIBING_AGAIN).await;
                current = listen().await;
                // What was said in the pause is lost.
                if current.is_some() {
                    stale.set();
                }
            }
        };
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(follow));
        Some(stop.drop_guard())
    }
}

pub(super) struct Watched<T> {
    transport: T,
    stale: Stale,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn name() -> Cow<'static, str> {
        T::name()
    }

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.transport.receive().await?;
        if let JsonRpcMessage::Notification(sent) = &message
            && matches!(sent.notification, ServerNotification::ToolListChangedNotification(_))
        {
            self.stale.set();
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send {
        self.transport.close()
    }
}
