//! Packs a commit as a configuration's archive. `git archive` would not do: a repository's
//! attributes can make it leave files out or rewrite them, and it knows no submodules.

use std::io::BufWriter;
use std::path::Path;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tempfile::NamedTempFile;
use tokio_util::io::ReaderStream;

use super::cache::Mirror;
use super::objects::{Blobs, Kind, ObjectId, entries, read_blobs};
use super::submodules::Checkout;
use super::tree::MAX_LINK_BYTES;
use crate::archive::{Assembly, MAX_IGNORE_BYTES, Selection};
use crate::problem::Problem;
use crate::server::base::{Context, Failure, MAX_CONFIGURATION_BYTES, NewBlob, Result};
use crate::server::features::git_hosts::service::Remote;

pub struct Archive(NamedTempFile);

impl Mirror {
    /// Packs a commit or a tree, without what its `.terraformignore` names.
    pub async fn pack(
        &self,
        remote: &Remote,
        tree: &ObjectId,
        submodules: bool,
    ) -> Result<Archive> {
        let all = entries(self.path(), tree).await?;
        let rules = match all.iter().find(|it| it.path == Path::new(".terraformignore")) {
            Some(file) if file.kind != Kind::Submodule => {
                let read = |blobs: &mut Blobs| blobs.next_text(MAX_IGNORE_BYTES);
                let text = read_blobs(self.path(), std::slice::from_ref(&file.id), read).await?;
                text.ok_or_else(|| Failure::too_large(".terraformignore", MAX_IGNORE_BYTES))?
            }
            _ => String::new(),
        };
        let mut checkout = Checkout::new(Selection::new(&rules), submodules);
        checkout.add(self, remote, all).await?;

        let archive = NamedTempFile::new_in(self.path()).map_err(Failure::storage)?;
        let mut assembly =
            Assembly::new(BufWriter::new(archive.reopen().map_err(Failure::storage)?));
        let ids = Vec::from_iter(checkout.files.iter().map(|file| file.id.clone()));
        let write = move |blobs: &mut Blobs| {
            for file in checkout.files {
                if file.kind == Kind::Link {
                    let target = blobs.next_text(MAX_LINK_BYTES)?.unwrap_or_default();
                    assembly.add_link(&file.path, &target).map_err(refusal)?;
                    continue;
                }
                let is_program = file.kind == Kind::Program;
                blobs.next(|content, size| {
                    assembly.add_file(&file.path, is_program, size, content).map_err(refusal)
                })?;
            }
            assembly.finish().map_err(refusal)
        };
        read_blobs(self.path(), &ids, write).await?;
        if archive.as_file().metadata().map_err(Failure::storage)?.len() > MAX_CONFIGURATION_BYTES {
            return Err(Failure::too_large("the commit's archive", MAX_CONFIGURATION_BYTES));
        }
        Ok(Archive(archive))
    }
}

fn refusal(problem: Problem) -> Failure {
    Failure::invalid(problem.to_string())
}

impl Archive {
    /// Stores a copy, since each configuration owns its blob.
    pub async fn store(&self, context: &Context) -> Result<NewBlob> {
        context.store.blobs().put(self.bytes().await?).await
    }

    pub async fn bytes(&self) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let file = tokio::fs::File::open(self.0.path()).await.map_err(Failure::storage)?;
        Ok(ReaderStream::with_capacity(file, 256 << 10).map_err(Failure::storage))
    }
}
