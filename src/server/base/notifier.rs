//! Wake-ups. They carry no data: whoever wakes reads the database again.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::protocol::{AgentId, JobId, RunId};

/// A kind of change that a task or a request can wait for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Topic {
    /// A job has opened, closed or changed its stage.
    Queue,
    /// A job has begun to wait for an agent. `Queue` is announced too.
    Waiting,
    /// This agent has got a job, or has left.
    Agent(AgentId),
    /// An agent pool was added, changed or deleted.
    Pools,
    /// This job's agent has a new signal, or the job has ended.
    Job(JobId),
    Log(RunId),
    Timeline(RunId),
    /// The time of some workspace's next drift check has changed.
    Schedule,
    /// A repository wants a look, or has something to be sent to its host.
    Repositories,
    /// Something has happened for which a workspace's dependents may be waiting.
    Dependencies,
    /// A pull request or a commit has news to report.
    GitNews,
    /// The queue of webhook deliveries has changed.
    Deliveries,
}

type Topics = HashMap<Topic, watch::Sender<()>>;

/// Wakes the waiters in this process. It holds `None` once it is closed.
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

    /// Wakes every waiter, for when wake-ups may have been lost.
    pub fn notify_all(&self) {
        self.0.lock().iter().flat_map(Topics::values).for_each(|sender| sender.send_replace(()));
    }

    /// Ends every current and future wait.
    pub fn close(&self) {
        *self.0.lock() = None;
    }
}

/// Waits for a wake-up. Returns false if `deadline` comes first, or the server is stopping.
pub async fn woken(wake_ups: &mut watch::Receiver<()>, deadline: tokio::time::Instant) -> bool {
    matches!(tokio::time::timeout_at(deadline, wake_ups.changed()).await, Ok(Ok(())))
}
