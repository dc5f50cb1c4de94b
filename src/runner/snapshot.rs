//! The work directory after a plan, from which the apply starts.
//!
//! It is a gzipped tar of `about.json`, `config/` without providers, `plan/`, and the trees that are
//! [`carried`]. Earlier releases neither write nor read those trees.

use std::collections::BTreeSet;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use flate2::bufread::GzDecoder;
use serde::{Deserialize, Serialize};

use super::carried::{self, LeftBehind};
use super::engine::Build;
use super::files::write_private;
use super::own_backend::{BACKEND_RECORD, OwnBackend};
use super::workdir::{CONFIG, PLAN};
use super::{Scratch, relaying};
use crate::archive::{self, Links};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Changes, RunId, StateStamp};

/// The largest configuration or snapshot, compressed.
pub const MAX_ARCHIVE_BYTES: u64 = 4 << 30;

/// Where the carried trees wait in the work directory until the sandbox stands.
pub(super) const STAGING: &str = "snapshot";

const FORMAT: u32 = 1;
const MANIFEST: &str = "about.json";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;
const PLAN_AGAIN: &str = "plan again; plan and apply must both run on Outrider agents";

/// What the apply must know of its plan. Run code cannot write to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub run_id: RunId,
    pub workdir_name: String,
    /// The root module, relative to `config/`, with no link on the way.
    pub module_dir: PathBuf,
    pub engine: Build,
    /// The state that was planned against, unless there was none.
    pub state: Option<StateStamp>,
    /// Of that state, or of the empty one that stood in for it.
    pub lineage: String,
    pub sensitive_variables: BTreeSet<String>,
    /// The plan does not hold these, so the apply needs them again.
    pub ephemeral_variables: BTreeSet<String>,
    pub uses_providers: bool,
    /// Each is a process. `None` if they cannot be counted.
    pub provider_blocks: Option<u64>,
    pub own_backend: Option<OwnBackend>,
    /// The name of the backend's override file, unless the plan could see it.
    #[serde(default)]
    pub hidden_override: Option<String>,
    /// Unset until the plan has ended, and in the snapshots of earlier releases.
    #[serde(default)]
    pub planned: Option<Changes>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub(super) fn pack(root: &Path, manifest: &Manifest, left: &LeftBehind, to: &Path) -> Result<()> {
    write_private(
        &root.join(MANIFEST),
        serde_json::to_vec(&Versioned { format: FORMAT, content: manifest })?,
    )?;
    let module_dir = Path::new(CONFIG).join(&manifest.module_dir);
    let mut left_out = vec![module_dir.join(".terraform/providers"), relaying::passing_notes()];
    // The record of the workspace's own backend holds its settings.
    left_out.extend(manifest.own_backend.as_ref().map(|_| module_dir.join(BACKEND_RECORD)));
    let kept = [&[MANIFEST, CONFIG, PLAN][..], &carried::TREES[..]].concat();
    let skip = |path: &Path| {
        left_out.iter().any(|other| other == path)
            || left.contains(path)
            || !kept.iter().any(|kept| path.starts_with(kept))
    };
    let mut file = BufWriter::new(fs_err::File::create(to)?);
    archive::pack(root, &mut file, &skip).explain("cannot pack the plan's work directory")?;
    Ok(file.flush()?)
}

pub fn read_manifest(snapshot: &Path) -> Result<Manifest> {
    let read = || {
        let mut archive =
            tar::Archive::new(GzDecoder::new(BufReader::new(fs_err::File::open(snapshot)?)));
        for entry in archive.entries()? {
            let entry = entry?;
            if entry.path()? == Path::new(MANIFEST) {
                return parse(serde_json::from_reader(BufReader::new(
                    entry.take(MAX_MANIFEST_BYTES),
                ))?);
            }
        }
        Err(Problem::new("it holds no plan made by Outrider"))
    };
    read().explain("cannot use the plan's snapshot").hint(PLAN_AGAIN)
}

fn parse(document: Versioned<serde_json::Value>) -> Result<Manifest> {
    if document.format != FORMAT {
        return Err(Problem::new(format!(
            "it has format {}, and this agent reads format {FORMAT}",
            document.format
        ))
        .hint("upgrade this agent, or plan again"));
    }
    let manifest: Manifest = serde_json::from_value(document.content)?;
    match Scratch::is_name(&manifest.workdir_name) {
        true => Ok(manifest),
        false => Err(Problem::new("it names no valid work directory")),
    }
}

/// Moves the configuration and the plan into `root`. The rest is for [`carried::restore`].
pub fn unpack(snapshot: &Path, root: &Path) -> Result<()> {
    let unpack = || {
        let staging = root.join(STAGING);
        super::own_directory(&staging, 0o700)?;
        archive::unpack(BufReader::new(fs_err::File::open(snapshot)?), &staging, Links::Keep)?;
        for tree in [CONFIG, PLAN] {
            super::files::open_directory(&staging, Path::new(tree))
                .explain(format_args!("it has no `{tree}` directory"))?;
            fs_err::rename(staging.join(tree), root.join(tree))?;
        }
        Result::<()>::Ok(())
    };
    unpack().explain("cannot unpack the plan's snapshot").hint(PLAN_AGAIN)
}
