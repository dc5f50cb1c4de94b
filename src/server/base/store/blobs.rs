//! Configurations, snapshots and states. A blob is written once, encrypted, under a new name, and
//! is durable before any row refers to it.

use std::io::{self, BufReader, Read};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStoreExt, WriteMultipart};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::cipher::plain_size;
use super::handle::Store;
use crate::server::base::failure::{Failure, Result};
use crate::server::base::ids::BlobId;

/// The smallest part that S3 takes. A smaller blob is stored with one request.
pub(super) const PART_BYTES: usize = 5 << 20;
const FILE_BUFFER_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub struct Blobs<'a>(&'a Store);

pub struct Download {
    pub size: u64,
    pub bytes: BoxStream<'static, io::Result<Bytes>>,
}

/// A blob that no row refers to yet. Dropping it deletes it.
pub struct NewBlob {
    id: BlobId,
    owner: Option<Store>,
}

/// A multipart upload, if one has begun. Dropping it deletes the parts.
pub(super) struct Parts(pub Option<WriteMultipart>);

impl Store {
    pub fn blobs(&self) -> Blobs<'_> {
        Blobs(self)
    }
}

impl Blobs<'_> {
    /// Encrypts and stores `bytes`. The blob is kept only if a transaction adopts it.
    pub async fn put(self, bytes: impl Stream<Item = Result<Bytes>>) -> Result<NewBlob> {
        let mut bytes = std::pin::pin!(bytes.fuse());
        let stored = self.store(&mut bytes).await;
        if stored.as_ref().is_err_and(|failure| !failure.is_refusal()) {
            // Read the rest, or the sender would see a broken connection in place of the reason.
            while let Some(Ok(_)) = bytes.next().await {}
        }
        stored
    }

    async fn store(self, mut bytes: impl Stream<Item = Result<Bytes>> + Unpin) -> Result<NewBlob> {
        let blob = NewBlob { id: self.0.reserve_blob().await?, owner: Some(self.0.clone()) };
        let (objects, path) = (&self.0.0.objects, path(&blob.id));
        let mut sealer = self.0.0.cipher.sealer(blob.id.as_str());
        let mut parts = Parts(None);
        while let Some(chunk) = bytes.try_next().await? {
            sealer.push(&chunk);
            if parts.0.is_none() && sealer.sealed.len() >= PART_BYTES {
                let upload = objects.put_multipart(&path).await.map_err(Failure::storage)?;
                parts.0 = Some(WriteMultipart::new_with_chunk_size(upload, PART_BYTES));
            }
            if let Some(upload) = &mut parts.0 {
                upload.wait_for_capacity(2).await.map_err(Failure::storage)?;
                upload.write(&sealer.sealed);
                sealer.sealed.clear();
            }
        }
        let stored = match parts.0.take() {
            None => objects.put(&path, sealer.finish().into()).await,
            Some(mut upload) => {
                upload.put(sealer.finish());
                upload.finish().await
            }
        };
        stored.map(|_| blob).map_err(Failure::storage)
    }

    /// Opens a blob, which is decrypted as it is read.
    pub async fn get(self, id: &BlobId) -> Result<Download> {
        let found = self.0.0.objects.get(&path(id)).await.map_err(Failure::storage)?;
        let size = plain_size(found.meta.size);
        let sealed: Box<dyn AsyncRead + Send + Unpin> = match found.payload {
            // The library's own stream would go to another thread for each 8 KiB.
            GetResultPayload::File(file, _) => {
                let capacity = found.meta.size.clamp(1, FILE_BUFFER_BYTES) as usize;
                let file = tokio::fs::File::from_std(file).take(found.meta.size);
                Box::new(tokio::io::BufReader::with_capacity(capacity, file))
            }
            GetResultPayload::Stream(stream) => Box::new(StreamReader::new(stream)),
        };
        let opened = self.0.0.cipher.open_stream(id.as_str(), sealed).await;
        let mut bytes = opened.map_err(Failure::storage)?.boxed();
        // Read the first segment here, while a failure can still be reported to the client.
        let first = bytes.try_next().await.map_err(Failure::storage)?;
        let rest = bytes.inspect_err(|error| tracing::error!("storage failed: {error}"));
        Ok(Download { size, bytes: futures_util::stream::iter(first.map(Ok)).chain(rest).boxed() })
    }

    pub(super) async fn delete(self, id: &BlobId) -> object_store::Result<()> {
        match self.0.0.objects.delete(&path(id)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other,
        }
    }

    /// Deletes the blob in the background. If that fails, it is left to the next sweep.
    pub(super) fn delete_soon(self, id: BlobId) {
        let store = self.0.clone();
        tokio::spawn(async move { store.blobs().delete(&id).await });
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
        if let Some(store) = self.owner.take() {
            store.blobs().delete_soon(self.id.clone());
        }
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        if let Some(upload) = self.0.take() {
            tokio::spawn(upload.abort());
        }
    }
}
