//! Wake-ups. They carry no data: whoever wakes reads the database again.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use tokio::sync::watch;

use crate::protocol::{JobId, RunId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// The set of open jobs, or the stage of one.
    Queue,
    /// A signal for this job's agent, or the job's end.
    Job(JobId),
    Log(RunId),
}

#[derive(Default)]
pub struct Notifier(Mutex<HashMap<Topic, watch::Sender<()>>>);

impl Notifier {
    /// Subscribe before reading, so that no change falls between the read and the wait.
    pub fn subscribe(&self, topic: Topic) -> watch::Receiver<()> {
        let mut topics = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if topics.len() == topics.capacity() {
            topics.retain(|_, sender| !sender.is_closed());
        }
        topics.entry(topic).or_insert_with(|| watch::Sender::new(())).subscribe()
    }

    pub fn notify(&self, topic: &Topic) {
        if let Some(sender) = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(topic) {
            sender.send_replace(());
        }
    }
}

/// Waits for a wake-up. False if `deadline` came first.
pub async fn woken(news: &mut watch::Receiver<()>, deadline: tokio::time::Instant) -> bool {
    matches!(tokio::time::timeout_at(deadline, news.changed()).await, Ok(Ok(())))
}
