//! The work directory after a plan, from which the apply starts.
//!
//! It is a gzipped tar of `about.json`, `config/` without providers, `plan/`, and the trees that are
//! [`carried`]. Earlier releases neither write nor read those trees.

mod carried;
mod credential_search;
mod manifest;
mod restore;

pub use carried::LeftBehind;
pub use credential_search::CredentialSearch;
pub use manifest::{Additions, Manifest};
pub use restore::restore;

use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use flate2::bufread::GzDecoder;
use serde::{Deserialize, Serialize};

use super::workdir::files::{open_directory, own_directory, write_private};
use super::workdir::{BACKEND_RECORD, CONFIG, PLAN, STAGING, Scratch, job_relay_notes};
use crate::archive::{self, Links};
use crate::problem::{Explain, Problem, Result};

/// The largest configuration or snapshot, compressed.
pub const MAX_ARCHIVE_BYTES: u64 = 4 << 30;

const FORMAT: u32 = 1;
const MANIFEST: &str = "about.json";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;
const PLAN_AGAIN: &str = "plan again; plan and apply must both run on Outrider agents";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

pub fn pack(root: &Path, manifest: &Manifest, left: &LeftBehind, to: &Path) -> Result<()> {
    write_private(
        &root.join(MANIFEST),
        serde_json::to_vec(&Versioned { format: FORMAT, content: manifest })?,
    )?;
    let module_dir = Path::new(CONFIG).join(&manifest.module_dir);
    let mut left_out = vec![module_dir.join(".terraform/providers"), job_relay_notes()];
    // The backend record holds the settings of a workspace's own backend, which may be secret.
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
    if Scratch::is_name(&manifest.workdir_name) {
        Ok(manifest)
    } else {
        Err(Problem::new("it names no valid work directory"))
    }
}

/// Unpacks the configuration and the plan into `root`. The carried files wait for [`restore()`].
pub fn unpack(snapshot: &Path, root: &Path) -> Result<()> {
    let unpack = || {
        let staging = root.join(STAGING);
        own_directory(&staging, 0o700)?;
        archive::unpack(BufReader::new(fs_err::File::open(snapshot)?), &staging, Links::Keep)?;
        for tree in [CONFIG, PLAN] {
            open_directory(&staging, Path::new(tree))
                .explain(format_args!("it has no `{tree}` directory"))?;
            fs_err::rename(staging.join(tree), root.join(tree))?;
        }
        Result::<()>::Ok(())
    };
    unpack().explain("cannot unpack the plan's snapshot").hint(PLAN_AGAIN)
}
