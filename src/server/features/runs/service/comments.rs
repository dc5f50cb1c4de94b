//! What people say about a run. A comment is an entry of its timeline, as is the one on a confirmation.

use jiff::Timestamp;
use serde_json::json;

use crate::protocol::RunId;
use crate::server::authz::{Action, Principal, authorize};
use crate::server::base::{Actor, Context, Failure, Result};
use crate::server::change::Change;
use crate::server::model::{TimelineEntry, TimelineEvent};

pub const MAX_COMMENT_CHARS: usize = 1000;
/// Far fewer than a timeline shows, so that comments cannot push its other entries out.
const MAX_COMMENTS: usize = 200;

pub struct Comment {
    pub at: Timestamp,
    pub by: String,
    pub text: String,
}

fn comments_in(timeline: Vec<TimelineEntry>) -> Vec<Comment> {
    let comment = |TimelineEntry { at, what }| match what {
        TimelineEvent::Asked { by, comment: Some(text), .. } if !text.is_empty() => {
            Some(Comment { at, by, text })
        }
        _ => None,
    };
    timeline.into_iter().filter_map(comment).collect()
}

/// Oldest first.
pub async fn list_comments(context: &Context, run: &RunId) -> Result<Vec<Comment>> {
    context.store.read().timeline(run).await.map(comments_in)
}

pub async fn add_comment(
    context: &Context,
    principal: &Principal,
    run: &RunId,
    text: &str,
) -> Result<Comment> {
    let (mut change, _) = Change::of_run(context, run).await?;
    authorize(principal, Action::CommentOnRun, &change.workspace)?;
    let text = text.trim().replace("\r\n", "\n");
    if !(1..=MAX_COMMENT_CHARS).contains(&text.chars().count()) {
        return Err(Failure::invalid(format!("a comment has 1 to {MAX_COMMENT_CHARS} characters")));
    }
    if comments_in(change.db.timeline(run).await?).len() >= MAX_COMMENTS {
        return Err(Failure::invalid(format!("a run has at most {MAX_COMMENTS} comments")));
    }
    let (action, by) = ("comment".to_owned(), Actor::from(principal).name);
    change
        .db
        .add_to_timeline(run, TimelineEvent::Asked { action, by, comment: Some(text) })
        .await?;
    let added = comments_in(change.db.timeline(run).await?).pop();
    change.audit(principal, "run.comment", run, json!({})).await?;
    change.commit().await?;
    added.ok_or_else(|| Failure::not_found("comment"))
}
