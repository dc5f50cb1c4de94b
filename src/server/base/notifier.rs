//! Wake-ups. They carry no data: whoever wakes reads the database again.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::protocol::{AgentId, JobId, RunId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Topic {
    /// The set of open jobs, or the stage of one.
    Queue,
    /// The part of that in which a job begins to wait for an agent.
    Waiting,
    /// This agent has got a job, or has left.
    Agent(AgentId),
    /// The set of agent pools, or the settings of one.
    Pools,
    /// A signal for this job's agent, or the job's end.
    Job(JobId),
    Log(RunId),
    Timeline(RunId),
    /// When some workspace is next checked for drift.
    Schedule,
    /// What has yet to reach a webhook.
    Deliveries,
}

type Topics = HashMap<Topic, watch::Sender<()>>;

/// Empty once closed.
pub struct Notifier(Mutex<Option<Topics>>);

impl Notifier {
    pub fn new() -> Self {
        Self(Mutex::new(Some(Topics::new())))
    }

    /// Subscribe before reading, so that no change falls between the read and the wait.
    pub fn subscribe(&self, topic: Topic) -> watch::Receiver<()> {
        let Some(topics) = &mut *self.0.lock() else { return watch::channel(()).1 };
        if topics.len() == topics.capacity() {
            topics.retain(|_, sender| !sender.is_closed());
        }
        topics.entry(topic).or_insert_with(|| watch::Sender::new(())).subscribe()
    }

    pub fn notify(&self, topic: &Topic) {
        if let Some(sender) = self.0.lock().as_ref().and_then(|topics| topics.get(topic)) {
            sender.send_replace(());
        }
    }

    /// For when wake-ups may have been lost.
    pub fn notify_all(&self) {
        self.0.lock().iter().flat_map(Topics::values).for_each(|sender| sender.send_replace(()));
    }

    /// Ends every wait, now and from now on.
    pub fn close(&self) {
        *self.0.lock() = None;
    }
}

/// Waits for a wake-up. False if `deadline` came first, or the server is stopping.
pub async fn woken(wake_ups: &mut watch::Receiver<()>, deadline: tokio::time::Instant) -> bool {
    matches!(tokio::time::timeout_at(deadline, wake_ups.changed()).await, Ok(Ok(())))
}
