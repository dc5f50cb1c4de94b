//! What a state holds, read without keeping its values in memory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::MAX_STATE_BYTES;
use super::fetch::LiveState;
use crate::problem::Result;
use crate::runner::saved_plan::{PREVIOUS_STATE, REFRESHED_STATE};
use crate::runner::workdir::files::{blocking, open_regular};

/// A hash of a JSON value that ignores white space and the order of keys.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Value")]
struct Fingerprint([u8; 32]);

impl From<Value> for Fingerprint {
    fn from(mut value: Value) -> Self {
        value.sort_all_objects();
        Self(Sha256::digest(value.to_string()).into())
    }
}

/// The parts of a state that a later plan depends on. Check results are left out, since a saved
/// plan's copy of the state lacks them.
#[derive(PartialEq, Deserialize)]
struct Content {
    outputs: Option<Fingerprint>,
    resources: Option<BTreeSet<Resource>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Resource {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    provider: Option<String>,
    instances: BTreeSet<Fingerprint>,
}

fn content_of(state: impl Read) -> io::Result<Content> {
    Ok(serde_json::from_reader(BufReader::new(state.take(MAX_STATE_BYTES)))?)
}

/// Whether applying a plan without changes would still change the state, as it does for a new
/// `depends_on` or a refreshed value. True if that cannot be told. `plan` is a trusted directory
/// and a path beneath it.
pub async fn is_outdated(plan: (PathBuf, PathBuf), live: Option<LiveState>) -> bool {
    let compared = blocking(move || {
        let mut plan = zip::ZipArchive::new(open_regular(&plan.0, &plan.1)?)?;
        // Prefer the real state: the plan's copy is already upgraded to the providers' newest
        // schemas.
        let stored = match live {
            Some(live) => content_of(open_regular(&live.root, &live.file)?)?,
            None => content_of(plan.by_name(PREVIOUS_STATE)?)?,
        };
        let refreshed = content_of(plan.by_name(REFRESHED_STATE)?)?;
        Ok(stored != refreshed)
    });
    compared.await.unwrap_or(true)
}

/// How many resource instances a state has.
pub async fn count_objects(file: Arc<File>) -> Result<u64> {
    #[derive(Deserialize)]
    struct State {
        resources: Vec<Counted>,
    }
    #[derive(Deserialize)]
    struct Counted {
        instances: Vec<IgnoredAny>,
    }
    blocking(move || {
        let mut file = &*file;
        file.rewind()?;
        let state: State = serde_json::from_reader(BufReader::new(file.take(MAX_STATE_BYTES)))?;
        Ok(state.resources.iter().map(|resource| resource.instances.len() as u64).sum())
    })
    .await
}
