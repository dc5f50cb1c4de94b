//! Keeps a run's page live without a script. The response stays open inside the log, and brings
//! each new piece. When anything else about the run changes, it ends by having the page reloaded.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{Html, IntoResponse, Response};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::find::find_run;
use super::log::Reader;
use crate::protocol::RunId;
use crate::server::base::{Failure, Result, fingerprint};
use crate::server::features::runs::service;
use crate::server::http::page::layout::reload_after;
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Run, RunState, TimelineEntry, Workspace};

/// Where in a page the log goes on. No text can pass for it, since text has no `<`.
pub const GAP: &str = "<!---->";
/// A browser opens six connections to a server, and needs some for other pages.
const MAX_STREAMS_OF_SESSION: usize = 4;
/// After so much of the log, the page reloads and starts with its end again.
const MAX_FOLLOWED_BYTES: u64 = 4 << 20;
/// Proxies tend to give up after a minute of silence.
const HEARTBEAT: Duration = Duration::from_secs(20);
/// Gathers a burst of news into one piece, or one reload.
const GATHER: Duration = Duration::from_millis(150);
/// How soon a page reloads if it cannot be followed, or if its server is stopping.
pub const POLL_SECONDS: u32 = 5;

/// How many streams each session has open.
#[derive(Clone, Default)]
pub struct Streams(Arc<Mutex<HashMap<String, usize>>>);

pub struct Slot(Streams, String);

impl Streams {
    pub fn take_slot(&self, request: &PageRequest) -> Option<Slot> {
        let session = fingerprint(request.cookie.expose());
        let mut counts = self.0.lock();
        let count = counts.entry(session.clone()).or_default();
        (*count < MAX_STREAMS_OF_SESSION).then(|| {
            *count += 1;
            Slot(self.clone(), session)
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.0.0.lock();
        if let Some(count @ 2..) = counts.remove(&self.1) {
            counts.insert(self.1.clone(), count - 1);
        }
    }
}

pub struct Subscription([watch::Receiver<()>; 2]);

impl Subscription {
    /// Subscribe before reading, so that no change falls between the read and the wait.
    pub fn of(request: &PageRequest, run: &RunId) -> Self {
        Self(service::watch_run(&request.context, run))
    }

    async fn wait(&mut self) -> Result<()> {
        let [log, timeline] = &mut self.0;
        let woken = tokio::select! {
            woken = log.changed() => woken,
            woken = timeline.changed() => woken,
            () = tokio::time::sleep(HEARTBEAT) => Ok(()),
        };
        woken.map_err(|_| Failure::conflict("the server is stopping"))?;
        tokio::time::sleep(GATHER).await;
        self.0.iter_mut().for_each(watch::Receiver::mark_unchanged);
        Ok(())
    }
}

/// A value that changes whenever the page around the log has to be drawn again.
#[derive(PartialEq)]
pub struct PageVersion(RunState, usize, [Option<String>; 3], bool);

impl PageVersion {
    pub fn of(run: &Run, workspace: &Workspace, timeline: &[TimelineEntry]) -> Self {
        let review = run.review.as_ref().map(ToString::to_string);
        let reasons = [run.progress.delays.last().cloned(), run.why_gate_is_closed(), review];
        Self(run.life, timeline.len(), reasons, run.awaits_with_stale_plan(workspace))
    }
}

pub struct Follower {
    pub request: PageRequest,
    pub news: Subscription,
    pub version: PageVersion,
    pub log: Reader,
    pub _slot: Slot,
}

impl Follower {
    /// Sends `document`, and streams the log into its [`GAP`].
    pub fn follow(self, document: &str) -> Response {
        let (opening, closing) = document.split_once(GAP).unwrap_or((document, ""));
        let (opening, closing) = (opening.to_owned(), closing.to_owned());
        let limit = self.log.offset + MAX_FOLLOWED_BYTES;
        let pieces = stream::unfold(Some(self), move |follower| async move {
            let mut follower = follower?;
            Some(match follower.next_piece(limit).await {
                Ok(Some(piece)) => (piece, Some(follower)),
                Ok(None) => (reload_after(0).into_string(), None),
                Err(_) => (reload_after(POLL_SECONDS).into_string(), None),
            })
        });
        let page = stream::iter([opening]).chain(pieces).chain(stream::iter([closing]));
        let body = Body::from_stream(page.map(Ok::<_, Infallible>));
        ([("x-accel-buffering", "no")], Html(body)).into_response()
    }

    /// Waits for more of the log. Returns `None` once the page is out of date or reaches `limit`.
    async fn next_piece(&mut self, limit: u64) -> Result<Option<String>> {
        self.news.wait().await?;
        self.request.identify().await?;
        let (run, workspace) = match find_run(&self.request).await {
            Err(failure) if failure.is_refusal() => return Ok(None),
            found => found?,
        };
        let timeline = service::timeline(&self.request.context, &run.id).await?;
        if PageVersion::of(&run, &workspace, &timeline) != self.version {
            return Ok(None);
        }
        let mut piece = String::new();
        while let Some(painted) = self.log.next().await? {
            if self.log.offset > limit {
                return Ok(None);
            }
            piece += &painted.markup().into_string();
        }
        // This has the browser draw the text before it, and shows a proxy that we are still here.
        Ok(Some(piece + GAP))
    }
}
