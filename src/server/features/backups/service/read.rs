//! Takes in a backup: its blobs join the server's, and its database waits in a scratch folder.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::format::{ABOUT, About, BLOBS, DATABASE, END, incomplete};
use crate::problem::{Problem, Result};
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{BlobHold, Context, Failure, Store, is_object_name};

pub struct Received {
    pub(super) about: About,
    pub(super) database: PathBuf,
    _folder: TempDir,
    /// The present database may count some of the backup's blobs as orphans.
    _hold: BlobHold,
}

pub async fn receive(
    context: &Context,
    principal: &Principal,
    archive: impl Stream<Item = Result<Bytes, Failure>> + Send + 'static,
) -> Result<Received, Failure> {
    authorize(principal, Action::BackUpAndRestore, Resource::Site)?;
    let (store, folder) =
        (context.store.clone(), context.scratch_folder().map_err(Failure::storage)?);
    let hold = store.hold_blobs().await?;
    let mut archive =
        SyncIoBridge::new(StreamReader::new(archive.map_err(io::Error::other).boxed()));
    let unpacking = tokio::task::spawn_blocking(move || {
        let about = unpack(&mut archive, &store, folder.path());
        // Read the rest, or the sender would see a broken connection in place of the reason.
        let _ = io::copy(&mut archive, &mut io::sink());
        Ok(Received {
            about: about?,
            database: folder.path().join(DATABASE),
            _folder: folder,
            _hold: hold,
        })
    });
    let received: Result<_> = unpacking.await.map_err(Failure::storage)?;
    received.map_err(|problem| {
        Failure::invalid(problem.within("cannot restore the backup").to_string())
    })
}

fn unpack(archive: impl Read, store: &Store, folder: &Path) -> Result<About> {
    let (mut archive, mut about) = (tar::Archive::new(archive), None);
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|_| incomplete())?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        match (path.as_str(), path.strip_prefix(BLOBS)) {
            _ if entry.header().entry_type().is_dir() => {}
            (ABOUT, _) => {
                let found = about.insert(About::parse(entry)?);
                store.require_own(&found.origin.installation)?;
            }
            _ if about.is_none() => break,
            (DATABASE, _) => {
                save(&mut entry, &folder.join(DATABASE))?;
                about.iter().try_for_each(|about| about.verify(folder))?;
            }
            (END, _) if folder.join(DATABASE).exists() => return about.ok_or_else(incomplete),
            (_, Some(name)) if is_object_name(name) => {
                let file = folder.join("object");
                save(&mut entry, &file)?;
                // The restore fails later if a workspace's current state needs this blob.
                if !Handle::current().block_on(store.is_whole(name, &file))? {
                    tracing::warn!("left out `{name}`, which is damaged in the backup");
                    continue;
                }
                let bytes = ReaderStream::with_capacity(
                    tokio::fs::File::from_std(std::fs::File::open(file)?),
                    256 << 10,
                );
                Handle::current().block_on(store.sealed_objects().put(name, bytes))?;
            }
            _ => return Err(Problem::new(format!("it has the unknown entry {path:?}"))),
        }
    }
    Err(incomplete())
}

fn save(entry: &mut tar::Entry<'_, impl Read>, file: &Path) -> Result<()> {
    let copied = io::copy(entry, &mut fs_err::File::create(file)?)?;
    if copied == entry.size() { Ok(()) } else { Err(incomplete()) }
}
