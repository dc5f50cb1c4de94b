//! The open store, which every request and task shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use object_store::ObjectStore;

use super::cipher::Cipher;
use super::connection::Pool;
use super::database::Source;
use super::pg_notify::PgNotify;
use crate::server::base::notifier::{Notifier, Topic};

#[derive(Clone)]
pub struct Store(pub(super) Arc<Inner>);

impl Store {
    pub fn notifier(&self) -> &Notifier {
        &self.0.notifier
    }

    /// Wakes those who wait on `topic`, on every replica.
    pub(super) fn broadcast(&self, topic: Topic) {
        self.0.notifier.notify(&topic);
        if let Some(pg_notify) = &self.0.pg_notify {
            pg_notify.send(topic);
        }
    }

    /// Whether other replicas may be using it too.
    pub fn is_shared(&self) -> bool {
        self.0.pg_notify.is_some()
    }

    /// Whether any use of the database has failed since the last call.
    pub fn take_failure(&self) -> bool {
        self.0.failed.swap(false, Ordering::SeqCst)
    }
}

pub struct Inner {
    /// Readers and writers have separate pools, so that a transaction can wait for a read.
    pub readers: Pool,
    pub writers: Pool,
    /// For a long read, which should not take one of the pools' connections.
    pub(super) source: Source,
    /// The installation's id.
    pub installation: String,
    pub objects: Arc<dyn ObjectStore>,
    pub deletion_delay: Duration,

    pub cipher: Cipher,
    pub notifier: Arc<Notifier>,
    /// Carries wake-ups to other replicas. It is set only on PostgreSQL.
    pub pg_notify: Option<Arc<PgNotify>>,
    pub failed: AtomicBool,
}
