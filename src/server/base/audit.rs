//! The audit trail: who did what. Events are only ever added.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::query;

use super::failure::Result;
use super::ids::{TokenId, UserId};
use super::store::{Db, to_body};
use crate::protocol::id_type;

id_type!(AuditEventId, "ae");

/// Who acted, under the name that they had at the time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    /// A user's name, a run's id, or the server's own name.
    pub name: String,
    pub user: Option<UserId>,
    pub token: Option<TokenId>,
}

/// What was done, and to what.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    /// `KIND.ACTION`, such as `run.apply`.
    pub what: String,
    /// The id of what was acted on.
    pub subject: String,
    pub workspace: Option<String>,
    /// Further facts. They never hold a secret or a variable's value.
    pub details: Value,
}

impl AuditEntry {
    pub fn new(what: &str, subject: impl ToString, details: Value) -> Self {
        Self { what: what.to_owned(), subject: subject.to_string(), workspace: None, details }
    }

    pub fn in_workspace(self, name: &str) -> Self {
        Self { workspace: Some(name.to_owned()), ..self }
    }
}

/// An entry as it is stored, with its time and actor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEvent {
    pub id: AuditEventId,
    pub time: Timestamp,
    pub actor: Actor,
    pub act: AuditEntry,
}

impl Db {
    /// Adds an event to the trail. Call it in the transaction that acts, so that the action and its
    /// record are committed together.
    pub async fn audit(&mut self, actor: impl Into<Actor>, act: AuditEntry) -> Result<()> {
        let microsecond = self.next_instant().as_microsecond();
        let time = Timestamp::from_microsecond(microsecond).unwrap_or_default();
        let event = AuditEvent { id: AuditEventId::random(), time, actor: actor.into(), act };
        let insert = query(
            "INSERT INTO audit_events (id, microsecond, actor, workspace, body)
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(event.id.as_str())
        .bind(microsecond)
        .bind(event.actor.name.as_str())
        .bind(event.act.workspace.as_deref().unwrap_or_default())
        .bind(to_body(&event)?);
        self.execute(insert).await
    }
}
