//! What happened to a run, and when.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;

use super::lifecycle::Status;
use crate::protocol::RunId;
use crate::server::base::{Db, Result, Topic, to_body};

const MAX_MOMENTS: i64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    pub at: Timestamp,
    pub what: Happening,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Happening {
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
    /// `action` is as the API names it.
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
    pub async fn add_moment(&mut self, run: &RunId, what: Happening) -> Result<()> {
        let moment = Moment { at: self.next_instant(), what };
        let insert = query("INSERT INTO moments (run_id, microsecond, body) VALUES ($1, $2, $3)");
        let insert = insert.bind(run.as_str()).bind(moment.at.as_microsecond());
        self.announce(Topic::Timeline(run.clone()));
        self.execute(insert.bind(to_body(&moment)?)).await
    }

    /// The newest moments, oldest first.
    pub async fn timeline(&mut self, run: &RunId) -> Result<Vec<Moment>> {
        let select =
            query("SELECT body FROM moments WHERE run_id = $1 ORDER BY microsecond DESC LIMIT $2");
        let mut moments = self.all(select.bind(run.as_str()).bind(MAX_MOMENTS)).await?;
        moments.reverse();
        Ok(moments)
    }
}
