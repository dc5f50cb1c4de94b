//! A run's events and comments, as the API shows them.

use jiff::Timestamp;
use serde::Serialize;

use super::service::{Comment, EventKey, RunEvent};
use crate::protocol::RunId;
use crate::server::http::jsonapi::Resource;

const COMMENT_PREFIX: &str = "wsc";

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct EventAttributes {
    action: String,
    created_at: Timestamp,
    actor_name: Option<String>,
}

pub fn event_resource(
    RunEvent { key, action, by, comment }: RunEvent,
) -> Resource<EventAttributes> {
    let attributes = EventAttributes { action, created_at: key.at, actor_name: by };
    let comment = comment.map(|_| key.id(COMMENT_PREFIX));
    Resource::new("run-events", key.id("re"), attributes)
        .link_or_null("comment", "comments", comment)
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct CommentAttributes {
    body: String,
    author_name: String,
    created_at: Timestamp,
}

pub fn comment_resource(
    run: &RunId,
    Comment { at, by, text }: Comment,
) -> Resource<CommentAttributes> {
    let id = EventKey { run: run.clone(), at }.id(COMMENT_PREFIX);
    Resource::new("comments", id, CommentAttributes { body: text, author_name: by, created_at: at })
}

/// The comment that came with `event`, if one did.
pub fn comment_of(event: RunEvent) -> Option<Resource<CommentAttributes>> {
    let comment = Comment { at: event.key.at, by: event.by?, text: event.comment? };
    Some(comment_resource(&event.key.run, comment))
}
