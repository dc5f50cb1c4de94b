//! Copies a workspace's history of states, one file at a time.

use std::collections::HashSet;

use jiff::Timestamp;

use super::arrival::{Origin, read_state, send_state};
use super::pass::{Pass, show_progress};
use super::source::{Source, not_shown};
use crate::client::{Resource, StateFile};
use crate::problem::{Explain, Problem, Result};

const PROGRESS_EVERY: usize = 100;

struct Version {
    origin: Origin,
    status: String,
    url: String,
}

impl Version {
    /// The rest of a version's document lists its resources, and can be large.
    fn of(version: Resource) -> Result<Self> {
        let created_at: Timestamp = (version.text("created-at").parse::<Timestamp>())
            .explain(format_args!("{} has no `created-at`", version.id))?;
        Ok(Self {
            status: version.text("status").to_owned(),
            url: version.text("hosted-state-download-url").to_owned(),
            origin: Origin { id: version.id, created_at, order: 0 },
        })
    }

    /// Older releases give no status.
    fn has_file(&self) -> bool {
        ["finalized", ""].contains(&self.status.as_str())
    }
}

/// The source's history, newest first.
pub(super) struct History {
    /// The current version, and those before it.
    versions: Vec<Version>,
    /// The ids of those after it: snapshots of an apply that is under way.
    pub later: Vec<String>,
}

impl History {
    pub async fn read(source: &Source, workspace: &Resource) -> Result<Self> {
        let current = source.find(&["workspaces", &workspace.id, "current-state-version"]).await?;
        let query = [
            ("filter[organization][name]", source.organization.as_str()),
            ("filter[workspace][name]", workspace.text("name")),
        ];
        let listed = source.find_list(&["state-versions"], &query, Version::of).await?;
        let listed = listed.ok_or_else(|| not_shown(&["state-versions"]))?;
        let mut versions = listed.into_iter().collect::<Result<Vec<_>>>()?;
        // Serials can fall and times can tie, so only the list itself gives the order.
        let mut order = 0;
        for Version { origin, .. } in versions.iter_mut().rev() {
            order = u64::try_from(origin.created_at.as_microsecond()).unwrap_or(0).max(order + 1);
            origin.order = order;
        }
        let start = match &current {
            Some(current) => versions.iter().position(|it| it.origin.id == current.id),
            None => (!has_state(workspace) && !versions.iter().any(Version::has_file)).then_some(0),
        };
        // A state that cannot be read must not be taken for none.
        let start = start.ok_or_else(|| {
            Problem::new("the source does not show its current state")
                .hint("use the token of an owner, or wait until the run under way has ended")
        })?;
        let later =
            versions.drain(..start).filter(Version::has_file).map(|it| it.origin.id).collect();
        versions
            .retain(|it| current.is_some() && !["pending", "discarded"].contains(&&it.status[..]));
        Ok(Self { versions, later })
    }

    pub fn current_id(&self) -> Option<&str> {
        self.versions.first().map(|version| version.origin.id.as_str())
    }

    pub async fn download_current(&self, source: &Source) -> Result<Option<StateFile>> {
        match self.versions.first() {
            Some(current) => download(source, current).await.map(Some),
            None => Ok(None),
        }
    }
}

fn has_state(workspace: &Resource) -> bool {
    !workspace.related("current-state-version").is_empty()
        || workspace.attributes["resource-count"].as_u64().is_some_and(|count| count > 0)
        || workspace.attributes["permissions"]["can-read-state-versions"] == false
}

/// The ids at the source of the versions that `copy` has.
pub(super) async fn copied_ids(pass: &Pass<'_>, copy: &Resource) -> Result<HashSet<String>> {
    let here = pass.here(&["workspaces", &copy.id, "state-versions"], &[]).await?;
    Ok(here.iter().map(|version| version.text("copied-from").to_owned()).collect())
}

pub(super) async fn copy_states(
    pass: &Pass<'_>,
    original: &Resource,
    copy: &Resource,
) -> Result<()> {
    let name = original.text("name");
    let (history, copied) =
        (History::read(pass.source, original).await?, copied_ids(pass, copy).await?);
    let mut wanted = Vec::new();
    for version in history.versions.iter().filter(|it| !copied.contains(&it.origin.id)) {
        let id = &version.origin.id;
        let may_stay = history.current_id() != Some(id);
        if may_stay && !version.has_file() {
            let remark = format!("states whose files are gone at the source ({})", version.status);
            pass.leave_behind(remark, &format!("{id} of {name}"));
        } else if may_stay && pass.asked.skipped_states.contains(id) {
            pass.leave_behind("states that --skip-state names", &format!("{id} of {name}"));
        } else {
            wanted.push(version);
        }
    }
    for (index, version) in wanted.iter().enumerate().filter(|_| !pass.is_dry) {
        let state = download(pass.source, version).await?;
        send_state(pass.api, &copy.id, &version.origin, &state).await?;
        if (index + 1) % PROGRESS_EVERY == 0 {
            show_progress(&format!("  {} of {} states of {name}", index + 1, wanted.len()));
        }
    }
    if !wanted.is_empty() {
        let noun = if wanted.len() == 1 { "state" } else { "states" };
        pass.tell(format!("copy {} {noun} of {name}", wanted.len()));
    }
    Ok(())
}

async fn download(source: &Source, version: &Version) -> Result<StateFile> {
    let fetch = async |url: &str| {
        let missing = || Problem::new("the source has no file for it");
        let url = source.url.join(Some(url).filter(|url| !url.is_empty()).ok_or_else(missing)?)?;
        read_state(source.download(&url).await?.ok_or_else(missing)?).await
    };
    let id = &version.origin.id;
    let fetch_twice = async {
        if let Ok(state) = fetch(&version.url).await {
            return Ok(state);
        }
        // The URL may have expired while a long history was copied.
        fetch(source.read(&["state-versions", id]).await?.text("hosted-state-download-url")).await
    };
    (fetch_twice.await).explain(format_args!("cannot download the state {id}")).hint(format!(
        "repeat the command, or leave an earlier state behind with --skip-state {id}"
    ))
}
