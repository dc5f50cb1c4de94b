//! The two ends of a log: writers that never wait, and the task that feeds a sink.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::masker::{Masker, Secrets};
use super::spool::Spool;
use crate::problem::{Explain, Result};
use crate::protocol::{ETX, STX};

/// How long to wait for more output before sending, so that the parts of one message share a
/// request.
const GATHER: Duration = Duration::from_millis(3);

/// A large write is masked in slices of this size, which bounds the memory that it takes.
const SLICE_BYTES: usize = 64 << 10;

/// Where a log goes.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Delivers the bytes that start at `offset`. An error is final: nothing more is sent.
    async fn append(&self, offset: u64, chunk: Bytes) -> Result<()>;
}

#[derive(Clone)]
pub struct Log(Arc<Shared>);

/// Ships a log until it is finished or dropped.
pub struct Shipper {
    log: Log,
    task: AbortOnDropHandle<Result<()>>,
}

struct Shared {
    secrets: Secrets,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    masker: Masker,
    spool: Spool,
    mid_line: bool,
    ended: bool,
}

impl State {
    fn put(&mut self, masked: &[u8]) {
        if let Some(&last) = masked.last().filter(|_| !self.ended) {
            self.mid_line = last != b'\n';
            self.spool.push(masked);
        }
    }
}

impl Log {
    /// Starts a log of at most `limit` bytes. Must be called inside a Tokio runtime.
    pub fn start(
        spool_dir: &Path,
        secrets: Secrets,
        sink: Arc<dyn Sink>,
        limit: u64,
    ) -> Result<(Log, Shipper)> {
        let file = tempfile::tempfile_in(spool_dir)
            .explain(format_args!("cannot keep the log in `{}`", spool_dir.display()))
            .hint("make the directory writable, or free some space there")?;
        let (masker, spool) = (Masker::new(secrets.clone()), Spool::new(file, limit));
        let state = Mutex::new(State { masker, spool, mid_line: false, ended: false });
        let log = Log(Arc::new(Shared { secrets, state, changed: Notify::new() }));
        let shipped = log.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            shipped.ship(&*sink).await.inspect_err(|_| shipped.end())
        }));
        Ok((log.clone(), Shipper { log, task }))
    }

    /// Adds output of the engine or of a hook, without the two bytes that frame a log on the wire.
    pub fn write(&self, bytes: &[u8]) {
        let mut state = self.0.state.lock();
        for slice in bytes.chunks(SLICE_BYTES) {
            let masked = match memchr::memchr2(STX, ETX, slice) {
                None => state.masker.push(slice),
                Some(_) => {
                    let unframed = slice.iter().copied().filter(|byte| !matches!(*byte, STX | ETX));
                    state.masker.push(&unframed.collect::<Vec<_>>())
                }
            };
            state.put(&masked);
        }
        self.0.changed.notify_one();
    }

    /// Releases the bytes held back as the possible start of a secret. Call it when a step's
    /// processes have all ended.
    pub fn end_output(&self) {
        let mut state = self.0.state.lock();
        let mut masker = std::mem::replace(&mut state.masker, Masker::new(self.0.secrets.clone()));
        state.put(&masker.finish());
        self.0.changed.notify_one();
    }

    /// Adds a message of the agent's, on a line of its own. Output that is held back as the
    /// possible start of a secret appears after the message.
    pub fn line(&self, text: &str) {
        let text = self.0.secrets.mask(&text.replace([char::from(STX), char::from(ETX)], ""));
        let mut state = self.0.state.lock();
        let fresh = if state.mid_line { "\n" } else { "" };
        state.put(format!("{fresh}{text}\n").as_bytes());
        self.0.changed.notify_one();
    }

    fn end(&self) {
        self.end_output();
        self.0.state.lock().ended = true;
        self.0.changed.notify_one();
    }

    async fn ship(&self, sink: &dyn Sink) -> Result<()> {
        let mut offset = 0;
        loop {
            let (chunk, ended) = {
                let mut state = self.0.state.lock();
                let ended = state.ended;
                (state.spool.take(ended).explain("cannot read the log back from disk")?, ended)
            };
            if !chunk.is_empty() {
                let length = chunk.len() as u64;
                sink.append(offset, chunk.into()).await?;
                offset += length;
            } else if ended {
                return Ok(());
            } else {
                self.0.changed.notified().await;
                if !self.0.state.lock().ended {
                    tokio::time::sleep(GATHER).await;
                }
            }
        }
    }
}

impl Shipper {
    /// Ends the log and waits until the sink has all of it. Later writes are dropped.
    pub async fn finish(mut self) -> Result<()> {
        self.log.end();
        (&mut self.task).await?
    }
}

impl Drop for Shipper {
    fn drop(&mut self) {
        self.log.end();
    }
}

#[cfg(test)]
mod tests;
