//! Reads a response's body, with a limit on its size and on how long it may stall.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::io::AsyncWriteExt;

use super::error::CallError;
use crate::problem::{Explain, Problem};

pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Yields a response's chunks until it ends, stalls or passes `limit` bytes.
struct Bounded {
    response: Response,
    limit: u64,
    received: u64,
}

impl Bounded {
    fn new(response: Response, limit: u64) -> Self {
        Self { response, limit, received: 0 }
    }

    async fn next(&mut self) -> Result<Option<Bytes>, CallError> {
        let to_come = self.response.content_length().unwrap_or(0);
        if self.received.saturating_add(to_come) > self.limit {
            let message = format!("the answer is larger than the limit of {} bytes", self.limit);
            return Err(Problem::new(message).into());
        }
        let chunk = tokio::time::timeout(STALL_TIMEOUT, self.response.chunk())
            .await
            .map_err(|_| CallError::stalled(STALL_TIMEOUT))??;
        self.received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Ok(chunk)
    }
}

/// Reads a small body into memory.
pub async fn read_body(response: Response, limit: usize) -> Result<Vec<u8>, CallError> {
    let mut chunks = Bounded::new(response, limit as u64);
    let mut body = Vec::new();
    while let Some(chunk) = chunks.next().await? {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Streams a body into a file, and tells `progress` how many bytes have arrived.
pub async fn save_body(
    response: Response,
    path: &Path,
    limit: u64,
    progress: impl Fn(u64),
) -> Result<(), CallError> {
    let unwritable = format!("cannot write `{}`", path.display());
    let mut chunks = Bounded::new(response, limit);
    let mut file = tokio::fs::File::create(path).await.explain(&unwritable)?;
    while let Some(chunk) = chunks.next().await? {
        file.write_all(&chunk).await.explain(&unwritable)?;
        progress(chunks.received);
    }
    Ok(file.flush().await.explain(&unwritable)?)
}
