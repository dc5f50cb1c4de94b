//! A run's timeline as a list of events, each of which has an id.

use jiff::Timestamp;

use super::read::{get_run, timeline};
use crate::protocol::RunId;
use crate::server::base::{Context, Failure, Result};
use crate::server::model::{TimelineEntry, TimelineEvent};

/// Names a run's event, or the comment that came with it, so that no id has to be stored.
pub struct EventKey {
    pub run: RunId,
    pub at: Timestamp,
}

impl EventKey {
    pub fn id(&self, prefix: &str) -> String {
        format!("{prefix}-{}-{}", self.run, self.at.as_microsecond())
    }

    pub fn parse(id: &str) -> Result<Self> {
        let parts = || {
            let (run, time) = id.split_once('-')?.1.rsplit_once('-')?;
            let at = Timestamp::from_microsecond(time.parse().ok()?).ok()?;
            Some(Self { run: run.parse().ok()?, at })
        };
        parts().ok_or_else(|| Failure::not_found("event or comment"))
    }
}

pub struct RunEvent {
    pub key: EventKey,
    pub action: String,
    /// The name of the person who caused it.
    pub by: Option<String>,
    pub comment: Option<String>,
}

/// Oldest first.
pub async fn list_events(context: &Context, id: &RunId) -> Result<Vec<RunEvent>> {
    let run = get_run(context, id).await?;
    let event = |at, action: &str, by, comment| RunEvent {
        key: EventKey { run: id.clone(), at },
        action: action.to_owned(),
        by,
        comment,
    };
    let created = event(run.created_at, "created", Some(run.created_by.name), None);
    let later =
        timeline(context, id).await?.into_iter().map(|TimelineEntry { at, what }| match what {
            TimelineEvent::Became { status } => event(at, status.as_str(), None, None),
            TimelineEvent::Asked { action, by, comment } => {
                event(at, &action, Some(by), comment.filter(|text| !text.is_empty()))
            }
            other => event(at, other.into(), None, None),
        });
    Ok([created].into_iter().chain(later).collect())
}

pub async fn get_event(context: &Context, id: &str) -> Result<RunEvent> {
    let EventKey { run, at } = EventKey::parse(id)?;
    let is_meant = |event: &RunEvent| event.key.at.as_microsecond() == at.as_microsecond();
    let found = list_events(context, &run).await?.into_iter().find(is_meant);
    found.ok_or_else(|| Failure::not_found("event or comment"))
}
