//! Appends the apply's journal at the control plane.

use async_trait::async_trait;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use crate::logs::Sink;
use crate::net::{Repeat, with_retries};
use crate::problem::{Problem, Result};

pub struct JournalUpload<'a> {
    link: &'a Link,
    apply_ended: CancellationToken,
}

impl<'a> JournalUpload<'a> {
    pub fn new(link: &'a Link) -> Self {
        Self { link, apply_ended: CancellationToken::new() }
    }

    /// From now on an append is retried only for as long as an upload of the state is.
    pub fn note_end_of_apply(&self) {
        self.apply_ended.cancel();
    }
}

#[async_trait]
impl Sink for JournalUpload<'_> {
    /// Retries without a limit while the engine runs, since the rest of the journal waits on disk.
    async fn append(&self, offset: u64, chunk: Bytes) -> Result<()> {
        let attempt = || self.link.append_journal("journal", offset, chunk.clone());
        let out_of_time = async {
            self.apply_ended.cancelled().await;
            tokio::time::sleep(self.link.retry_budget()).await;
        };
        tokio::select! {
            sent = with_retries(std::time::Duration::MAX, Repeat::Idempotent, attempt) => Ok(sent?),
            () = out_of_time => Err(Problem::new("the control plane did not take it in time")),
        }
    }
}
