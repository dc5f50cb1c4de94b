//! Downloads and uploads files without holding them in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, RequestBuilder};

use super::body::{STALL_TIMEOUT, save_body};
use super::{CallError, send};

const CHUNK_BYTES: usize = 3 << 15;

/// Fetches `request` into a file.
pub async fn download(request: RequestBuilder, path: &Path, limit: u64) -> Result<(), CallError> {
    let response = tokio::time::timeout(STALL_TIMEOUT, send(request))
        .await
        .map_err(|_| CallError::stalled(STALL_TIMEOUT))??;
    save_body(response, path, limit, |_| ()).await
}

/// The first `size` bytes of a file. Each chunk but the last is a multiple of 3 bytes long, so that
/// it can be base64-encoded alone. Reading by offset keeps an abandoned upload from disturbing the
/// next one.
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
