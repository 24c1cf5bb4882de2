//! Carries a run's events to their reader. Sending never waits, so any number of producers can
//! send, also while another waits for the reader to catch up.

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;

use crate::event::Event;

pub(super) struct EventSender {
    events: UnboundedSender<Event>,
    unread: watch::Sender<usize>,
}

pub(crate) struct EventReceiver {
    events: UnboundedReceiver<Event>,
    unread: watch::Sender<usize>,
}

pub(super) fn channel() -> (EventSender, EventReceiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let unread = watch::Sender::new(0);
    (
        EventSender { events: sender, unread: unread.clone() },
        EventReceiver { events: receiver, unread },
    )
}

impl EventSender {
    pub(super) fn unread(&self) -> usize {
        *self.unread.borrow()
    }

    pub(super) fn send(&self, event: Event) {
        self.unread.send_modify(|unread| *unread += 1);
        // Fails only if nobody listens any more.
        let _ = self.events.send(event);
    }

    /// Waits until no more than `limit` events are unread, or the reader is gone.
    pub(super) async fn wait_until_at_most(&self, limit: usize) {
        let mut unread = self.unread.subscribe();
        tokio::select! {
            _ = unread.wait_for(|unread| *unread <= limit) => {}
            () = self.events.closed() => {}
        }
    }
}

impl EventReceiver {
    pub(crate) async fn receive(&mut self) -> Option<Event> {
        let event = self.events.recv().await?;
        self.unread.send_modify(|unread| *unread -= 1);
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;
    use crate::event::EventKind;

    fn numbered(ts: u64) -> Event {
        let kind = EventKind::Warning { message: String::new() };
        Event { kind, run_id: String::new(), ts, agent_id: None, parent_call_id: None }
    }

    #[tokio::test]
    async fn no_event_is_lost_while_a_producer_waits_for_the_reader() {
        let (sender, mut receiver) = channel();
        sender.send(numbered(0));
        sender.send(numbered(1));
        let mut waiting = pin!(sender.wait_until_at_most(1));
        assert!(poll!(&mut waiting).is_pending());

        sender.send(numbered(2));
        assert_eq!(receiver.receive().await.unwrap().ts, 0);
        assert!(poll!(&mut waiting).is_pending());
        assert_eq!(receiver.receive().await.unwrap().ts, 1);
        assert!(poll!(&mut waiting).is_ready());
        assert_eq!(receiver.receive().await.unwrap().ts, 2);
    }

    #[tokio::test]
    async fn nobody_waits_for_a_reader_that_is_gone() {
        let (sender, receiver) = channel();
        sender.send(numbered(0));
        drop(receiver);
        assert!(poll!(pin!(sender.wait_until_at_most(0))).is_ready());
    }
}
