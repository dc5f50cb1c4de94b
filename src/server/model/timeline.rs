//! What happened to a run, and when.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;

use super::lifecycle::Status;
use crate::protocol::RunId;
use crate::server::base::{Db, Result, Topic, to_body};

const MAX_ENTRIES: i64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimelineEntry {
    pub at: Timestamp,
    pub what: TimelineEvent,
}

#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "is", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TimelineEvent {
    Became {
        status: Status,
    },
    Dispatched {
        child: String,
    },
    Claimed {
        agent: AgentLabel,
    },
    AgentLost,
    AgentExited,
    /// A person asked for `action`, which is named as in the API.
    Asked {
        action: String,
        by: String,
        comment: Option<String>,
    },
}

/// What an agent says about itself. It is only ever shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AgentLabel {
    pub name: String,
    pub allocation: Option<String>,
}

impl AgentLabel {
    pub fn new(name: &str, allocation: Option<&str>) -> Self {
        let short = |text: &str| text.chars().take(100).collect();
        Self { name: short(name), allocation: allocation.map(short) }
    }
}

impl Db {
    pub async fn add_to_timeline(&mut self, run: &RunId, what: TimelineEvent) -> Result<()> {
        let entry = TimelineEntry { at: self.next_instant(), what };
        let insert = query("INSERT INTO moments (run_id, microsecond, body) VALUES ($1, $2, $3)");
        let insert = insert.bind(run.as_str()).bind(entry.at.as_microsecond());
        self.announce(Topic::Timeline(run.clone()));
        self.execute(insert.bind(to_body(&entry)?)).await
    }

    /// Returns the run's latest entries, oldest first.
    pub async fn timeline(&mut self, run: &RunId) -> Result<Vec<TimelineEntry>> {
        let select =
            query("SELECT body FROM moments WHERE run_id = $1 ORDER BY microsecond DESC LIMIT $2");
        let mut entries = self.all(select.bind(run.as_str()).bind(MAX_ENTRIES)).await?;
        entries.reverse();
        Ok(entries)
    }
}
