//! Fetches the files of a release.

use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{Client, Response};

use super::Cache;
use crate::net::{CallError, Repeat, read_body, save_body, send, with_retries};

const MAX_ZIP_BYTES: u64 = 1 << 30;
const MAX_SMALL_FILE_BYTES: usize = 1 << 20;
const MAX_INDEX_BYTES: usize = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(20);
/// How long the release index is retried. This is short, so that an offline node soon tries other
/// ways to find an engine.
const INDEX_PATIENCE: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// A zip and the program in it take up to this many times the zip's size.
const ROOM_FACTOR: u64 = 6;

pub async fn small_file(client: &Client, url: &str) -> Result<Vec<u8>, CallError> {
    in_memory(client, url, MAX_SMALL_FILE_BYTES, PATIENCE).await
}

pub async fn index(client: &Client, url: &str) -> Result<Vec<u8>, CallError> {
    in_memory(client, url, MAX_INDEX_BYTES, INDEX_PATIENCE).await
}

async fn in_memory(
    client: &Client,
    url: &str,
    limit: usize,
    patience: Duration,
) -> Result<Vec<u8>, CallError> {
    with_retries(patience, Repeat::Idempotent, || async {
        let body = read_body(get(client, url).await?, limit);
        body.await
    })
    .await
}

/// Downloads a release zip, with a progress bar if standard error is a terminal.
pub async fn zip(
    cache: &Cache,
    client: &Client,
    url: &str,
    path: &Path,
    title: &str,
) -> Result<(), CallError> {
    with_retries(PATIENCE, Repeat::Idempotent, || async {
        let response = get(client, url).await?;
        let length = response.content_length();
        cache.make_room(length.unwrap_or(0).saturating_mul(ROOM_FACTOR));
        let template = "Downloading {msg} {wide_bar} {bytes}/{total_bytes}";
        let bar = length
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_message(title.to_owned())
            .with_finish(ProgressFinish::AndClear);
        save_body(response, path, MAX_ZIP_BYTES, |bytes| bar.set_position(bytes)).await
    })
    .await
}

async fn get(client: &Client, url: &str) -> Result<Response, CallError> {
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, send(client.get(url))).await;
    answer.map_err(|_| CallError::stalled(ANSWER_TIMEOUT))?
}
