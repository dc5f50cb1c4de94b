//! Streams a backup while the server works.

use std::io;
use std::path::Path;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tar::{EntryType, Header};
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

use super::format::{ABOUT, About, BLOBS, DATABASE, END, FORMAT, SIGN_OF_LIFE};
use crate::cache::sha256_of;
use crate::problem::{Problem, Result};
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{AuditEntry, Context, Failure};
use crate::server::features::states;

const MAX_NAMED_WORKSPACES: usize = 100;
const BLOCK_BYTES: u64 = 512;
const CHUNK_BYTES: usize = 256 << 10;

/// The archive ends with an error if anything fails, and the server's log has the cause.
pub async fn back_up(
    context: Context,
    principal: &Principal,
) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>, Failure> {
    authorize(principal, Action::BackUpAndRestore, Resource::Site)?;
    let mut db = context.store.write().await?;
    db.audit(principal, AuditEntry::new("site.backup", "site", json!({}))).await?;
    db.commit().await?;
    let (sender, mut receiver) = mpsc::channel(4);
    tokio::spawn(async move {
        let archive = Archive(sender);
        if let Err(problem) = archive.fill(&context).await {
            tracing::error!("the backup failed: {problem}");
            let _ = archive.0.send(Err(io::Error::other(problem.to_string()))).await;
        }
    });
    Ok(stream::poll_fn(move |task| receiver.poll_recv(task)))
}

async fn copy_database(context: &Context, file: &Path) -> Result<About> {
    let (made_at, origin) = (Timestamp::now(), context.store.copy_to(file).await?);
    let file = file.to_owned();
    let database_sha256 =
        tokio::task::spawn_blocking(move || sha256_of(fs_err::File::open(file)?)).await??;
    let mut lacks_states_of = Vec::new();
    for workspace in context.store.read().all_workspaces().await? {
        if let Some(state) = &workspace.current_state
            && lacks_states_of.len() < MAX_NAMED_WORKSPACES
            && states::service::open_state(context, state).await.is_err()
        {
            lacks_states_of.push(workspace.name);
        }
    }
    let version = env!("CARGO_PKG_VERSION").to_owned();
    Ok(About { format: FORMAT, made_at, version, database_sha256, lacks_states_of, origin })
}

struct Archive(mpsc::Sender<io::Result<Bytes>>);

impl Archive {
    async fn fill(&self, context: &Context) -> Result<()> {
        let _hold = context.store.hold_blobs().await?;
        let folder = context.scratch_folder()?;
        let file = folder.path().join(DATABASE);
        let mut copying = std::pin::pin!(copy_database(context, &file));
        let about = loop {
            // A tar may name a directory any number of times.
            self.send_header(BLOBS, EntryType::Directory, 0).await?;
            if let Ok(about) = tokio::time::timeout(SIGN_OF_LIFE, &mut copying).await {
                break serde_json::to_vec(&about?)?;
            }
        };
        self.add(ABOUT, about.len() as u64, stream::iter([Ok(about.into())])).await?;
        let database = tokio::fs::File::open(&file).await?;
        let size = database.metadata().await?.len();
        self.add(DATABASE, size, ReaderStream::with_capacity(database, CHUNK_BYTES)).await?;

        let objects = context.store.sealed_objects();
        let mut names = objects.names();
        while let Some(name) = names.try_next().await? {
            if let Some(object) = objects.get(&name).await? {
                self.add(&format!("{BLOBS}{name}"), object.size, object.bytes).await?;
            }
        }
        self.add(END, 0, stream::empty()).await?;
        self.send_zeros(2 * BLOCK_BYTES).await
    }

    async fn add(
        &self,
        path: &str,
        size: u64,
        content: impl Stream<Item = io::Result<Bytes>>,
    ) -> Result<()> {
        self.send_header(path, EntryType::Regular, size).await?;
        let mut content = std::pin::pin!(content);
        while let Some(chunk) = content.try_next().await? {
            self.send(chunk).await?;
        }
        self.send_zeros(size.next_multiple_of(BLOCK_BYTES) - size).await
    }

    async fn send_header(&self, path: &str, kind: EntryType, size: u64) -> Result<()> {
        let mut header = Header::new_gnu();
        header.set_path(path)?;
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(if kind.is_dir() { 0o700 } else { 0o600 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(Timestamp::now().as_second().unsigned_abs());
        header.set_cksum();
        self.send(Bytes::copy_from_slice(header.as_bytes())).await
    }

    async fn send_zeros(&self, count: u64) -> Result<()> {
        self.send(vec![0; count as usize].into()).await
    }

    async fn send(&self, bytes: Bytes) -> Result<()> {
        self.0.send(Ok(bytes)).await.map_err(|_| Problem::new("its reader has left"))
    }
}
