//! Chooses the newest whole state of a lost apply, onto which its journal is replayed.

use std::cmp::Reverse;

use bytes::Bytes;
use futures_util::Stream;

use super::evidence::Evidence;
use crate::protocol::StateStamp;
use crate::recovery::{Source, UnusedState};
use crate::server::base::{Context, MAX_STATE_BYTES, NewBlob, Result};
use crate::server::change::Workroom;
use crate::server::features::states::service::stamp_of;
use crate::server::model::StateVersion;

/// A state file that a person has fetched by hand. It waits in the blob store, and not in memory,
/// until its request ends.
pub struct Offered {
    pub(super) stamp: StateStamp,
    file: NewBlob,
}

impl Offered {
    /// The size of the largest file that a recovery could use.
    pub fn limit() -> u64 {
        Workroom::limit().min(MAX_STATE_BYTES)
    }

    pub async fn new(context: &Context, bytes: impl Stream<Item = Result<Bytes>>) -> Result<Self> {
        let file = context.store.blobs().put(bytes).await?;
        Ok(Self { stamp: stamp_of(context, &file).await?.0, file })
    }
}

pub struct Whole {
    pub source: Source,
    pub is_current: bool,
    /// The serial by which it was chosen.
    pub rank: u64,
    pub file: Bytes,
}

#[derive(Clone, Copy)]
enum Candidate<'a> {
    Current(&'a StateVersion),
    SetAside(&'a StateVersion),
    Offered(&'a Offered),
}

impl<'a> Candidate<'a> {
    fn serial(self) -> u64 {
        match self {
            Self::Current(version) | Self::SetAside(version) => version.serial,
            Self::Offered(offered) => offered.stamp.serial,
        }
    }

    fn lineage(self) -> Option<&'a str> {
        match self {
            Self::Current(version) | Self::SetAside(version) => version.lineage.as_deref(),
            Self::Offered(offered) => Some(&offered.stamp.lineage),
        }
    }

    fn describe(self, evidence: &Evidence) -> Source {
        let (version, origin) = match self {
            Self::Offered(_) => (None, "the offered file".to_owned()),
            Self::SetAside(version) => {
                let reason = version.set_aside_because.as_deref().unwrap_or("it came too late");
                (Some(version), format!("set aside because {reason}"))
            }
            Self::Current(version) => (Some(version), origin_of_current(version, evidence)),
        };
        Source { id: version.map(|it| it.id.to_string()), serial: self.serial(), origin }
    }
}

fn origin_of_current(version: &StateVersion, evidence: &Evidence) -> String {
    let writer = &version.created_by.name;
    if evidence.run.progress.planned_on.as_ref() == Some(&version.id) {
        "the state that the apply began with".to_owned()
    } else if evidence.has_later_state() {
        format!("written by {writer} since the apply")
    } else if version.job.is_some() {
        "the apply's last checkpoint".to_owned()
    } else {
        format!("recovered by {writer}")
    }
}

/// Returns the readable state with the highest serial in the workspace's lineage, and all others
/// with the reason against each. The current state wins a tie. If a recovery has made it, it counts
/// with the serial of that recovery's source, so that the apply's own next state still wins.
pub async fn choose(
    room: &Workroom<'_>,
    evidence: &Evidence,
    offered: Option<&Offered>,
) -> Result<(Option<Whole>, Vec<UnusedState>)> {
    let mut candidates = Vec::from_iter(evidence.current.iter().map(Candidate::Current));
    candidates.extend(evidence.set_aside.iter().map(Candidate::SetAside));
    candidates.extend(offered.map(Candidate::Offered));
    let lineage = candidates.first().and_then(|first| first.lineage());
    let recovered = evidence.loss().and_then(|lost| lost.recovered);
    let rank = |candidate: Candidate| match (candidate, &recovered) {
        (Candidate::Current(_), Some(recovered)) => recovered.source_serial,
        _ => candidate.serial(),
    };
    candidates.sort_by_key(|candidate| Reverse(rank(*candidate)));

    let (mut chosen, mut unused) = (None, Vec::new());
    for candidate in candidates {
        let state = candidate.describe(evidence);
        let file = match candidate {
            _ if candidate.lineage() != lineage => Err("it has another lineage".to_owned()),
            _ if chosen.is_some() => Err("it is not newer".to_owned()),
            Candidate::Offered(offered) => Ok(room.read_blob(offered.file.id()).await?),
            Candidate::Current(version) => Ok(room.read_state(&version.id).await?),
            Candidate::SetAside(version) => match room.read_state(&version.id).await {
                Err(failure) if failure.is_damage() => Err(format!("it cannot be read: {failure}")),
                file => Ok(file?),
            },
        };
        let rank = rank(candidate);
        let is_current = matches!(candidate, Candidate::Current(_));
        match file {
            Ok(file) => chosen = Some(Whole { source: state, is_current, rank, file }),
            Err(reason) => unused.push(UnusedState { state, reason }),
        }
    }
    Ok((chosen, unused))
}
