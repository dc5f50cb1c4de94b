//! The database and the blobs. SQLite and PostgreSQL run the same queries. On PostgreSQL
//! transactions run side by side, so one that writes what it has read takes a lock first.

mod blobs;
mod cipher;
mod connection;
mod database;
mod db;
mod installation;
mod keys;
mod migrate;
mod objects;
mod orphan_blobs;
mod pg_notify;
mod primary;
mod storage;
mod timeouts;
mod transaction;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use object_store::ObjectStore;

use super::notifier::{Notifier, Topic};

pub use blobs::{BlobId, Download, NewBlob};
pub use connection::Pool;
pub use database::Database;
pub use db::{Db, Listing, Page, from_body, from_column, literal, to_body};
pub use installation::Password;
pub use keys::Sealed;
pub use objects::{Bucket, Encryption, Objects};
pub use pg_notify::Message;
pub use storage::Storage;

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    /// The two pools are apart, so that a transaction may wait for a read.
    readers: connection::Pool,
    writers: connection::Pool,
    objects: Arc<dyn ObjectStore>,
    deletion_delay: Duration,

    cipher: cipher::Cipher,
    notifier: Arc<Notifier>,
    /// Set on PostgreSQL.
    relay: Option<Arc<pg_notify::Relay>>,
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
