//! Delivers rescued files, and removes each one that the server has or no longer needs.

use std::collections::HashSet;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::files::runs_with_files;
use super::lock::RunLock;
use crate::agent::link::Link;
use crate::journal::MAX_JOURNAL_CHUNK_BYTES;
use crate::net::{CallError, with_file_body};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{APPLY_UNDER_WAY, RescueTerms, RunId};
use crate::runner::{Rescued, Stop, blocking, open_own, rescue_directories};

/// The pause between two passes. An agent may wait days for its job, and a dead agent's files can
/// be delivered only once its lease has run out.
const PAUSE: Duration = Duration::from_secs(5);
/// How long an agent whose work is done stays to finish a delivery.
const LINGER: Duration = Duration::from_secs(60);

/// Delivers rescued files in the background until `work` is done, and then ends the pass that is
/// under way.
pub async fn alongside(
    link: &Arc<Link>,
    rescue_dir: &Path,
    stop: &Stop,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    if !link.keeps.rescued_files {
        return work.await;
    }
    let done = CancellationToken::new();
    let directories = rescue_directories(rescue_dir).into();
    let courier = Courier { link: link.clone(), directories, refused: HashSet::new() };
    let task = AbortOnDropHandle::new(tokio::spawn(courier.deliver_until(done.clone())));
    work.await?;
    done.cancel();
    tokio::select! {
        _ = tokio::time::timeout(LINGER, task) => {}
        _ = stop.requested() => {}
    }
    Ok(())
}

struct Courier {
    link: Arc<Link>,
    directories: Arc<[PathBuf]>,
    /// The runs whose files the server will not take from this agent.
    refused: HashSet<RunId>,
}

impl Courier {
    async fn deliver_until(mut self, done: CancellationToken) {
        loop {
            self.pass().await;
            if done.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_none() {
                return;
            }
        }
    }

    async fn pass(&mut self) {
        let (directories, refused) = (self.directories.clone(), self.refused.clone());
        let abandoned = blocking(move || {
            let mut runs = runs_with_files(&directories, &refused);
            runs.retain(|run| !RunLock::is_held(&directories, run));
            Ok(runs)
        });
        for run in abandoned.await.unwrap_or_default() {
            let Err(error) = self.deliver(&run).await else { continue };
            let cause = error.problem.message();
            if error.code.as_deref() == Some(APPLY_UNDER_WAY) {
                continue;
            }
            if !error.is_lasting() {
                tracing::debug!("the rescued files of {run} wait for the server: {cause}");
                // A server that has answered may fail only for this run.
                if error.status.is_some() {
                    continue;
                }
                return;
            }
            if error.status == Some(StatusCode::NOT_FOUND) {
                tracing::debug!("the rescued files of {run} belong to another server or pool");
            } else {
                tracing::warn!("a rescued file of {run} stays on this node: {cause}");
            }
            self.refused.insert(run);
        }
    }

    /// Delivers each of the run's files. One that is refused does not hold back the others.
    async fn deliver(&self, run: &RunId) -> Result<(), CallError> {
        let mut outcome = Ok(());
        for kind in [Rescued::Journal, Rescued::State] {
            for directory in self.directories.iter() {
                let path = kind.path(directory, run);
                let Ok(file) = open_own(&path, OFlags::RDONLY) else { continue };
                let terms = self.terms(run).await?;
                let delivered = match kind {
                    Rescued::Journal => self.send_journal(run, file, terms).await,
                    _ => self.send_state(run, file).await,
                };
                outcome = outcome.and(delivered.and_then(|()| Ok(remove(&path)?)));
            }
        }
        outcome
    }

    /// Asks first, so that a file which is not this server's never leaves the node.
    async fn terms(&self, run: &RunId) -> Result<RescueTerms, CallError> {
        let request = self.link.request(Method::GET, &format!("rescued/{run}"));
        let answer = self.link.exchange(request).await?;
        Ok(serde_json::from_slice(&answer).explain("the server's answer is not understood")?)
    }

    async fn send_state(&self, run: &RunId, file: File) -> Result<(), CallError> {
        let size = file.metadata().map_err(Problem::from)?.len();
        let request = self.link.request(Method::PUT, &format!("rescued/{run}/state"));
        self.link.exchange(with_file_body(request, Arc::new(file), size)).await.map(drop)
    }

    async fn send_journal(
        &self,
        run: &RunId,
        file: File,
        terms: RescueTerms,
    ) -> Result<(), CallError> {
        let Some(stored) = terms.journal_size else { return Ok(()) };
        let size = file.metadata().map_err(Problem::from)?.len();
        let (file, call) = (Arc::new(file), format!("rescued/{run}/journal"));
        for offset in (stored..size).step_by(MAX_JOURNAL_CHUNK_BYTES) {
            let file = file.clone();
            let chunk = blocking(move || {
                let length = (size - offset).min(MAX_JOURNAL_CHUNK_BYTES as u64);
                let mut chunk = vec![0; length as usize];
                file.read_exact_at(&mut chunk, offset)?;
                Ok(chunk)
            });
            self.link.append_journal(&call, offset, chunk.await?.into()).await?;
        }
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs_err::remove_file(path) {
        // Another agent on this node has delivered it at the same time.
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        removed => {
            removed?;
            tracing::info!("removed `{}`, which the server has or no longer needs", path.display());
        }
    }
    Ok(())
}
