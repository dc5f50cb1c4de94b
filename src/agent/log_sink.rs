//! Appends the job's log at the control plane.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryFutureExt;
use reqwest::header::CONTENT_TYPE;

use super::link::{CALL_TIMEOUT, Link};
use crate::logs::{Shipper, Sink};
use crate::net::{CallError, send, with_retries};
use crate::problem::{Problem, Result};
use crate::protocol::{ETX, STX, Secret, header};

/// How long the end of a log may make no progress before it is given up. This exceeds a call's
/// timeout, so an outage shows as a failed call first.
const STUCK_AFTER: Duration = Duration::from_secs(30);
const PROGRESS_CHECK: Duration = Duration::from_secs(1);

pub struct LogUpload {
    link: Arc<Link>,
    url: Option<Secret>,
    chunks_sent: AtomicU64,
}

impl LogUpload {
    pub fn new(link: Arc<Link>, url: Option<Secret>) -> Self {
        Self { link, url, chunks_sent: 0.into() }
    }

    /// Sends the rest of the log. This waits out an outage, but gives up if only the log is
    /// refused, so that the job's result is not held back.
    pub async fn finish(&self, shipper: Shipper) -> Result<()> {
        let flush = async {
            shipper.finish().await?;
            if !self.link.extended {
                self.patch(None, Bytes::from_static(&[ETX])).await?;
            }
            Ok(())
        };
        tokio::select! {
            flushed = flush => flushed,
            () = self.stalled() => Err(Problem::new("the control plane does not take it")),
        }
    }

    async fn stalled(&self) {
        let signs = || (self.chunks_sent.load(Ordering::Relaxed), self.link.health());
        let (mut last_signs, mut unchanged_for) = (signs(), Duration::ZERO);
        loop {
            tokio::time::sleep(PROGRESS_CHECK).await;
            unchanged_for =
                if signs() == last_signs { unchanged_for + PROGRESS_CHECK } else { Duration::ZERO };
            last_signs = signs();
            if unchanged_for >= STUCK_AFTER || self.link.retry_budget_left().is_zero() {
                return;
            }
        }
    }

    /// Sends one chunk, and retries without a limit: while the job runs, the rest of the log waits
    /// on disk.
    async fn patch(&self, offset: Option<u64>, body: Bytes) -> Result<(), CallError> {
        let Some(url) = &self.url else { return Ok(()) };
        let attempt = || {
            let request = self
                .link
                .client
                .patch(url.expose())
                .header(CONTENT_TYPE, "application/octet-stream");
            let request = offset
                .into_iter()
                .fold(request, |request, offset| request.header(header::LOG_OFFSET, offset));
            send(request.timeout(CALL_TIMEOUT).body(body.clone()))
                .map_err(|error| self.link.interpret(error))
        };
        with_retries(Duration::MAX, self.link.repeat(), attempt).await?;
        self.chunks_sent.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

#[async_trait]
impl Sink for LogUpload {
    async fn append(&self, offset: u64, chunk: Bytes) -> Result<()> {
        if self.link.extended {
            return Ok(self.patch(Some(offset), chunk).await?);
        }
        let body = if offset == 0 { [&[STX], &chunk[..]].concat().into() } else { chunk };
        match self.patch(None, body).await {
            // Other control planes take no offset, so a retry could duplicate the chunk. Risk a gap
            // instead.
            Err(error) if !error.is_lasting() => {
                tracing::warn!("part of the job's log may be missing: {}", error.problem.message());
                Ok(())
            }
            sent => Ok(sent?),
        }
    }
}
