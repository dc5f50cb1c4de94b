//! Bodies, bounded or streamed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, RequestBuilder, Response};
use tokio::io::AsyncWriteExt;

use super::{CallError, send};
use crate::problem::{Explain, Problem};

const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 3 << 15;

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

/// Fetches `request` into a file.
pub async fn download(request: RequestBuilder, path: &Path, limit: u64) -> Result<(), CallError> {
    let response = tokio::time::timeout(STALL_TIMEOUT, send(request))
        .await
        .map_err(|_| CallError::stalled(STALL_TIMEOUT))??;
    save_body(response, path, limit, |_| ()).await
}

/// The first `size` bytes of a file, in chunks whose lengths but for the last are multiples of 3.
/// It reads by offset, so an abandoned upload cannot disturb the next.
pub fn file_chunks(file: Arc<File>, size: u64) -> impl Stream<Item = io::Result<Vec<u8>>> + Send {
    stream::iter((0..size).step_by(CHUNK_BYTES)).then(move |offset| {
        let file = file.clone();
        let read = tokio::task::spawn_blocking(move || {
            let mut chunk = vec![0; (size - offset).min(CHUNK_BYTES as u64) as usize];
            file.read_exact_at(&mut chunk, offset).map(|()| chunk)
        });
        async { read.await? }
    })
}

/// Streams `length` bytes as the request's body. Object stores insist on a `Content-Length`.
pub fn with_streamed_body(
    request: RequestBuilder,
    length: u64,
    chunks: impl Stream<Item = io::Result<Vec<u8>>> + Send + 'static,
) -> RequestBuilder {
    // A peer that takes less than 100 kB a second is treated as gone.
    let deadline = STALL_TIMEOUT + Duration::from_secs(length / 100_000);
    request.timeout(deadline).header(CONTENT_LENGTH, length).body(Body::wrap_stream(chunks))
}

pub fn with_file_body(request: RequestBuilder, file: Arc<File>, size: u64) -> RequestBuilder {
    with_streamed_body(
        request.header(CONTENT_TYPE, "application/octet-stream"),
        size,
        file_chunks(file, size),
    )
}
