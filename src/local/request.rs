//! What the user asks of a local run, and where its log goes.

use std::io::Write;
use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;

use crate::logs::Sink;
use crate::problem::Result;
use crate::protocol::Job;
use crate::runner::blocking;

pub struct LocalRun {
    pub directory: PathBuf,
    /// The state file, if the user named one.
    pub state: Option<PathBuf>,
    pub apply: bool,
    /// The plan job. The apply job differs only in its phase.
    pub job: Job,
    pub log_to: Stream,
}

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[async_trait]
impl Sink for Stream {
    async fn append(&self, _offset: u64, chunk: Bytes) -> Result<()> {
        let stream = *self;
        blocking(move || {
            let mut out: Box<dyn Write> = match stream {
                Self::Stdout => Box::new(std::io::stdout()),
                Self::Stderr => Box::new(std::io::stderr()),
            };
            Ok(out.write_all(&chunk).and_then(|()| out.flush())?)
        })
        .await
    }
}
