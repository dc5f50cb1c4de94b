//! Where blobs are stored: in a folder, or in an S3 bucket.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::{Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};

use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Secret, random_id};

const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);

pub enum Objects {
    Disk(PathBuf),
    S3(Bucket),
}

pub struct Bucket {
    pub name: String,
    pub region: String,
    pub endpoint: Option<String>,
    /// An access key's id and secret. Without them, the role of the machine or the task is used.
    pub access_key: Option<(String, Secret)>,
    /// CA certificates in DER, which are trusted beside the system's.
    pub private_roots: Vec<Vec<u8>>,
}

/// What S3 is asked to do with each object, which the server has already encrypted.
pub struct Encryption {
    /// The value of the header `x-amz-server-side-encryption`.
    pub method: &'static str,
    pub kms_key: Option<String>,
}

impl std::fmt::Display for Objects {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Disk(dir) => write!(f, "the folder `{}`", dir.display()),
            Self::S3(bucket) => write!(f, "the bucket `{}`", bucket.name),
        }
    }
}

impl Objects {
    /// Opens the object store. `encryption` is requested with each write; reads need none.
    pub(super) fn open(&self, encryption: Option<&Encryption>) -> Result<Arc<dyn ObjectStore>> {
        Ok(match self {
            Self::Disk(dir) => Arc::new(LocalFileSystem::new_with_prefix(dir)?.with_fsync(true)),
            Self::S3(bucket) => Arc::new(bucket.builder(encryption)?.build()?),
        })
    }

    /// Deletes uploads that a crash cut short, which are left on disk as `NAME#N`.
    pub(super) fn remove_partial_uploads(&self) -> Result<()> {
        let Self::Disk(dir) = self else { return Ok(()) };
        for entry in fs_err::read_dir(dir)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().contains(&b'#') {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Writes, reads and deletes an object in a bucket. A folder is not tried, since a full disk is
    /// no reason not to start.
    pub(super) async fn probe(&self, encryption: Option<&Encryption>) -> Result<()> {
        let Self::S3(_) = self else { return Ok(()) };
        let probing = async {
            let (store, name) = (self.open(encryption)?, random_id("probe").into());
            store.put(&name, "a check".into()).await?;
            store.get(&name).await?.bytes().await?;
            Ok::<_, Problem>(store.delete(&name).await?)
        };
        let late = |_| Err(Problem::new(format!("no answer in {RETRY_TIMEOUT:?}")));
        let outcome = tokio::time::timeout(RETRY_TIMEOUT, probing).await.unwrap_or_else(late);
        outcome.explain(format_args!("cannot use {self}")).hint(
            "check TFE_OBJECT_STORAGE_S3_ENDPOINT, _REGION and _BUCKET, that the bucket exists, \
             and that the access key may put, get and delete objects in it, and use any KMS key",
        )
    }

    /// Writes the object that ties this store to the database of `installation`.
    pub(super) async fn mark(
        &self,
        installation: &str,
        encryption: Option<&Encryption>,
    ) -> Result<()> {
        let note = "Outrider does not start without this object.\n";
        let marked = self.open(encryption)?.put(&installation.into(), note.into()).await;
        marked.map(drop).explain(format_args!("cannot write to {self}"))
    }

    pub(super) async fn unmark(&self, installation: &str) -> Result<()> {
        let deleted = self.open(None)?.delete(&installation.into()).await;
        deleted.explain(format_args!("cannot delete from {self}"))
    }

    /// Fails unless the store has this installation's mark. In any other store the server would
    /// find none of its states, and would write new ones to the wrong place.
    pub(super) async fn require_mark(&self, installation: &str) -> Result<()> {
        match self.open(None)?.head(&installation.into()).await {
            Err(object_store::Error::NotFound { .. }) => Err(Problem::new(format!(
                "{self} is not where this database's states are: it lacks `{installation}`"
            ))
            .hint("give every replica the same TFE_OBJECT_STORAGE_*, or restore all objects")),
            found => found.map(drop).explain(format_args!("cannot read {self}")),
        }
    }
}

impl Bucket {
    fn builder(&self, encryption: Option<&Encryption>) -> Result<AmazonS3Builder> {
        // A transfer may take any time, as long as it moves.
        let mut options = ClientOptions::new()
            .with_timeout_disabled()
            .with_read_timeout(SILENCE_TIMEOUT)
            .with_allow_http(self.endpoint.as_ref().is_some_and(|url| url.starts_with("http:")));
        for root in &self.private_roots {
            options = options.with_root_certificate(Certificate::from_der(root)?);
        }
        let builder = match &self.access_key {
            Some((id, secret)) => AmazonS3Builder::new()
                .with_access_key_id(id)
                .with_secret_access_key(secret.expose()),
            None => AmazonS3Builder::from_env(),
        };
        let retry = RetryConfig { max_retries: 4, retry_timeout: RETRY_TIMEOUT, ..<_>::default() };
        let mut builder = builder
            .with_bucket_name(&self.name)
            .with_region(&self.region)
            .with_client_options(options)
            .with_disable_bulk_delete(true)
            .with_retry(retry);
        if let Some(Encryption { method, kms_key }) = encryption {
            builder = builder.with_config("aws_server_side_encryption".parse()?, *method);
            if let Some(key) = kms_key {
                builder = builder.with_config("aws_sse_kms_key_id".parse()?, key);
            }
        }
        Ok(self.endpoint.iter().fold(builder, |builder, url| builder.with_endpoint(url)))
    }
}
