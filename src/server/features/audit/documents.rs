//! The audit trail, in the plain JSON that HCP Terraform uses for it.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::server::base::{AuditEvent, TokenId, UserId};
use crate::server::http::jsonapi::Pagination;

#[derive(Serialize)]
pub struct Trail {
    data: Vec<Event>,
    #[serde(with = "SnakeCasePagination")]
    pagination: Pagination,
}

impl Trail {
    pub fn new(events: Vec<AuditEvent>, pagination: Pagination) -> Self {
        Self { data: events.into_iter().map(Event::new).collect(), pagination }
    }
}

#[derive(Serialize)]
#[serde(remote = "Pagination")]
struct SnakeCasePagination {
    current_page: u64,
    page_size: u64,
    prev_page: Option<u64>,
    next_page: Option<u64>,
    total_pages: u64,
    total_count: u64,
}

#[derive(Serialize)]
struct Event {
    id: String,
    version: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    timestamp: Timestamp,
    auth: Auth,
    resource: Subject,
}

/// Who acted.
#[derive(Serialize)]
struct Auth {
    #[serde(rename = "type")]
    kind: &'static str,
    description: String,
    accessor_id: Option<UserId>,
    token_id: Option<TokenId>,
}

/// What was done, and to what.
#[derive(Serialize)]
struct Subject {
    #[serde(rename = "type")]
    kind: String,
    action: String,
    id: String,
    workspace: Option<String>,
    /// The entry's details as they were stored. Each action has its own.
    meta: Value,
}

impl Event {
    fn new(AuditEvent { id, time, actor, act }: AuditEvent) -> Self {
        let (kind, action) = act.what.split_once('.').unwrap_or((&act.what, ""));
        Self {
            id: id.to_string(),
            version: "0",
            kind: "Resource",
            timestamp: time,
            auth: Auth {
                kind: if actor.user.is_some() { "Client" } else { "System" },
                description: actor.name,
                accessor_id: actor.user,
                token_id: actor.token,
            },
            resource: Subject {
                kind: kind.to_owned(),
                action: action.to_owned(),
                id: act.subject,
                workspace: act.workspace,
                meta: act.details,
            },
        }
    }
}
