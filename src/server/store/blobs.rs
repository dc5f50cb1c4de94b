//! Configurations, snapshots and states. A blob is written once, under a new name, and is durable
//! before any row refers to it.

use std::io::{BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::BlobId;
use crate::problem::Explain;
use crate::server::failure::{Failure, Result};

/// The smallest part that S3 takes.
const PART_BYTES: usize = 5 << 20;

#[derive(Clone)]
pub struct Blobs(Arc<dyn ObjectStore>);

pub struct Download {
    pub size: u64,
    pub bytes: BoxStream<'static, std::io::Result<Bytes>>,
}

/// A blob that no row refers to yet. Dropping it deletes it.
pub struct NewBlob {
    id: BlobId,
    owner: Option<Blobs>,
}

impl Blobs {
    pub(super) fn on_disk(dir: &std::path::Path) -> crate::problem::Result<Self> {
        // Uploads that a crash cut short are left as `NAME#N`.
        for entry in fs_err::read_dir(dir)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().contains(&b'#') {
                fs_err::remove_file(entry.path())?;
            }
        }
        let disk = LocalFileSystem::new_with_prefix(dir)
            .explain(format_args!("cannot use `{}`", dir.display()))?;
        Ok(Self(Arc::new(disk.with_fsync(true))))
    }

    pub async fn put(&self, bytes: impl Stream<Item = Result<Bytes>>) -> Result<NewBlob> {
        let mut bytes = std::pin::pin!(bytes.fuse());
        let stored = self.store(&mut bytes).await;
        if stored.as_ref().is_err_and(Failure::is_disk_full) {
            // A sender that is cut off sees a broken connection, and not the reason.
            while let Some(Ok(_)) = bytes.next().await {}
        }
        stored
    }

    async fn store(&self, mut bytes: impl Stream<Item = Result<Bytes>> + Unpin) -> Result<NewBlob> {
        let blob = NewBlob { id: BlobId::random(), owner: Some(self.clone()) };
        let upload = self.0.put_multipart(&path(&blob.id)).await.map_err(Failure::storage)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
        while let Some(chunk) = bytes.try_next().await? {
            upload.wait_for_capacity(1).await.map_err(Failure::storage)?;
            upload.put(chunk);
        }
        upload.finish().await.map_err(Failure::storage)?;
        Ok(blob)
    }

    pub async fn get(&self, id: &BlobId) -> Result<Download> {
        let found = self.0.get(&path(id)).await.map_err(Failure::storage)?;
        Ok(Download { size: found.meta.size, bytes: found.into_stream().err_into().boxed() })
    }

    pub(super) async fn delete(&self, id: &BlobId) {
        match self.0.delete(&path(id)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => tracing::warn!(blob = %id, "cannot delete an unused blob: {error}"),
        }
    }
}

fn path(id: &BlobId) -> Path {
    Path::from(id.as_str())
}

impl Download {
    /// Runs a blocking parser over the bytes as they come.
    pub async fn parse<T: Send + 'static>(
        self,
        parser: impl FnOnce(BufReader<Box<dyn Read + Send>>) -> T + Send + 'static,
    ) -> Result<T> {
        let bridge: Box<dyn Read + Send> =
            Box::new(SyncIoBridge::new(StreamReader::new(self.bytes)));
        let parsing = tokio::task::spawn_blocking(move || parser(BufReader::new(bridge)));
        parsing.await.map_err(Failure::storage)
    }
}

impl NewBlob {
    pub fn id(&self) -> &BlobId {
        &self.id
    }

    pub(super) fn keep(mut self) {
        self.owner = None;
    }
}

impl Drop for NewBlob {
    fn drop(&mut self) {
        if let Some(blobs) = self.owner.take() {
            let id = self.id.clone();
            tokio::spawn(async move { blobs.delete(&id).await });
        }
    }
}
