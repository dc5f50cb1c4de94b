//! The database and the blobs. SQLite and PostgreSQL run the same queries. On PostgreSQL
//! transactions run side by side, so one that writes what it has read takes a lock first.

mod access;
mod agent_calls;
mod audit;

mod blobs;
mod cipher;
mod database;
mod db;
mod drawing;
mod drift;
mod former_secrets;

mod connection;
mod installation;
mod jobs;
mod keys;
mod logs;
mod timeouts;

mod loose_blobs;
mod migrate;
mod objects;
mod pools;
mod primary;
mod records;
mod relay;
mod retention;
mod rights;

mod runs;
mod search;
mod sessions;
mod ssh_keys;
mod states;
mod storage;
mod timeline;
mod tokens;
mod transaction;
mod users;
mod variable_sets;
mod variables;
mod webhooks;
mod workspace_record;
mod workspaces;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use object_store::ObjectStore;

pub use audit::*;
pub use blobs::{Download, NewBlob};
pub use database::Database;
pub use db::{Db, Listing, Page};
pub use drawing::Drawing;
pub use drift::*;
pub(crate) use former_secrets::Keeper;
pub use installation::Password;
pub use keys::Sealed;
pub(crate) use objects::Encryption;
pub use objects::{Bucket, Objects};
pub use pools::*;
pub use records::*;
pub use rights::*;
pub(crate) use search::RunSearch;
pub use ssh_keys::SshKey;
pub use storage::Storage;
pub use timeline::*;
pub use tokens::*;
pub use users::*;
pub use variable_sets::*;
pub use variables::*;
pub use webhooks::*;
pub use workspace_record::*;
pub use workspaces::WorkspaceOf;

use super::notifier::{Notifier, Topic};

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    /// The two pools are apart, so that a transaction may wait for a read.
    readers: connection::Pool,
    writers: connection::Pool,
    objects: Arc<dyn ObjectStore>,
    deletion_delay: Duration,

    callers: agent_calls::Callers,
    cipher: cipher::Cipher,
    notifier: Arc<Notifier>,
    /// Set on PostgreSQL.
    relay: Option<Arc<relay::Relay>>,
    failed: AtomicBool,
}

impl Store {
    pub fn notifier(&self) -> &Notifier {
        &self.0.notifier
    }

    /// Wakes those who wait on `topic`, on every replica.
    fn broadcast(&self, topic: Topic) {
        self.0.notifier.notify(&topic);
        if let Some(relay) = &self.0.relay {
            relay.send(topic);
        }
    }

    /// Whether other replicas may be using it too.
    pub fn is_shared(&self) -> bool {
        self.0.relay.is_some()
    }

    /// Whether the database has failed anyone since the last call.
    pub fn take_failure(&self) -> bool {
        self.0.failed.swap(false, Ordering::SeqCst)
    }
}
