//! Reads and writes objects as they are stored, for a copy that needs no key.

use std::io;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart};

use super::blobs::{Download, PART_BYTES, Parts};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::check_id;

#[derive(Clone, Copy)]
pub struct SealedObjects<'a>(pub(super) &'a dyn ObjectStore);

/// Whether an object is a blob or an installation's mark. A bucket may hold other things too.
pub fn is_object_name(name: &str) -> bool {
    check_id(name).is_ok() && ["blob-", "installation-"].iter().any(|it| name.starts_with(it))
}

impl SealedObjects<'_> {
    pub fn names(self) -> BoxStream<'static, Result<String>> {
        let names = self.0.list(None).map_ok(|found| found.location.to_string());
        let ours = names.try_filter(|name| std::future::ready(is_object_name(name)));
        ours.map(|name| {
            name.explain("cannot list the blobs").hint("let the access key list the bucket")
        })
        .boxed()
    }

    /// `None` if the object is gone, as an upload that failed soon is.
    pub async fn get(self, name: &str) -> Result<Option<Download>> {
        let found = match self.0.get(&name.into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found.explain(format_args!("cannot read `{name}`"))?,
        };
        let size = found.meta.size;
        Ok(Some(Download { size, bytes: found.into_stream().map_err(io::Error::other).boxed() }))
    }

    /// Stores an object. An object's content never changes, so this can only mend one that exists.
    pub async fn put(self, name: &str, bytes: impl Stream<Item = io::Result<Bytes>>) -> Result<()> {
        let (path, mut bytes) = (name.into(), std::pin::pin!(bytes));
        let (mut start, mut parts) = (Vec::new(), Parts(None));
        let store = async {
            while let Some(chunk) = bytes.try_next().await? {
                start.extend_from_slice(&chunk);
                if parts.0.is_none() && start.len() >= PART_BYTES {
                    let upload = self.0.put_multipart(&path).await?;
                    parts.0 = Some(WriteMultipart::new_with_chunk_size(upload, PART_BYTES));
                }
                if let Some(upload) = &mut parts.0 {
                    upload.wait_for_capacity(2).await?;
                    upload.write(&std::mem::take(&mut start));
                }
            }
            match parts.0.take() {
                None => self.0.put(&path, start.into()).await?,
                Some(upload) => upload.finish().await?,
            };
            Ok::<_, Problem>(())
        };
        store.await.explain(format_args!("cannot store `{name}`"))
    }
}
