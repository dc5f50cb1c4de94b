//! The state that a job starts from.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::problem::{Explain, Result};
use crate::protocol::StateStamp;
use crate::runner::context::Context;
use crate::runner::snapshot::Manifest;
use crate::runner::workdir::files::{blocking, write_private};

pub struct FetchedState {
    file: PathBuf,
    stamp: Option<StateStamp>,
}

/// The file that the engine rewrites.
#[derive(Clone)]
pub struct LiveState {
    /// A directory that run code cannot replace, and the file's path beneath it.
    pub root: PathBuf,
    pub file: PathBuf,
    /// The stamp of the state before the engine started.
    pub initial: StateStamp,
    /// That state, in a file that the run cannot reach.
    pub stored: PathBuf,
}

impl FetchedState {
    pub async fn fetch(context: Context<'_>, private: &Path) -> Result<Self> {
        let file = private.join("fetched.tfstate");
        let stamp = if context.job.carries_state() && context.source().fetch_state(&file).await? {
            Some(
                read_stamp(file.clone())
                    .await
                    .explain("cannot use the workspace's state")
                    .hint("restore an earlier version; state must be unencrypted JSON in UTF-8")?,
            )
        } else {
            None
        };
        Ok(Self { file, stamp })
    }

    pub fn stamp(&self) -> Option<&StateStamp> {
        self.stamp.as_ref()
    }

    /// The downloaded file, which exists only if the workspace has state.
    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// Puts the state where the engine reads it.
    ///
    /// If the workspace has no state, plan and apply get the same empty one. Without a file to
    /// start from, each of OpenTofu's writes during an apply holds only the latest resource.
    pub async fn install(
        self,
        root: PathBuf,
        file: PathBuf,
        manifest: &Manifest,
    ) -> Result<LiveState> {
        let path = root.join(&file);
        path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        let initial = match manifest.state.clone() {
            Some(stamp) => stamp,
            None => {
                let empty = json!({
                    "version": 4, "terraform_version": manifest.engine.version, "serial": 1,
                    "lineage": manifest.lineage, "outputs": {}, "resources": [],
                });
                write_private(&self.file, empty.to_string())?;
                read_stamp(self.file.clone()).await?
            }
        };
        let stored = self.file;
        blocking(move || {
            fs_err::copy(&stored, path)?;
            Ok(LiveState { root, file, initial, stored })
        })
        .await
    }
}

async fn read_stamp(file: PathBuf) -> Result<StateStamp> {
    blocking(move || Ok(StateStamp::read(fs_err::File::open(file)?)?)).await
}

/// Random, and shaped like the UUIDs that the engines use.
pub fn new_lineage() -> String {
    let digits = hex::encode(rand::random::<[u8; 16]>());
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}
