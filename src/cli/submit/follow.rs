//! Shows a run's logs as they are written, and cancels the run on a signal.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anstream::adapter::StripBytes;
use reqwest::StatusCode;
use serde_json::json;

use crate::client::{Api, Resource};
use crate::logs::PlanLog;
use crate::net::{CallError, Repeat, read_body, send, with_retries};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{ETX, Phase, STX};
use crate::runner::Stop;

const CHUNK_BYTES: usize = 1 << 20;

/// This is longer than the server holds a read while the log has nothing new.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// A server that is stopping answers a read at once with nothing. This pause avoids a busy loop.
const PAUSE_AFTER_EMPTY_READ: Duration = Duration::from_millis(200);

pub struct Follower<'a> {
    api: &'a Api,
    run: &'a str,
    out: Box<dyn Write>,
    colour: bool,
    pub log: PlanLog,
}

impl<'a> Follower<'a> {
    pub fn new(api: &'a Api, run: &'a str, on_stderr: bool) -> Self {
        let (on_terminal, out): (_, Box<dyn Write>) = if on_stderr {
            (std::io::stderr().is_terminal(), Box::new(std::io::stderr()))
        } else {
            (std::io::stdout().is_terminal(), Box::new(std::io::stdout()))
        };
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        // A CI job's log is not a terminal, but it shows colours.
        let colour = (on_terminal || is_set("CI")) && !is_set("NO_COLOR");
        Self { api, run, out, colour, log: PlanLog::default() }
    }

    /// Reads the phase's log to its end, and returns the run as it then is.
    pub async fn follow(&mut self, phase: Phase, show: bool) -> Result<Resource> {
        let followed = async {
            self.read_log(phase, show).await?;
            self.api.read(&["runs", self.run]).await
        };
        followed.await.map_err(|problem| {
            Problem::new(format!("lost sight of {}: {}", self.run, problem.message()))
                .hint("the run carries on without this command; see its page")
        })
    }

    pub fn show(&mut self, text: &str) {
        let _ = self.out.write_all(text.as_bytes()).and_then(|()| self.out.flush());
    }

    async fn read_log(&mut self, phase: Phase, show: bool) -> Result<()> {
        let run = self.api.read(&["runs", self.run]).await?;
        let collection = if phase == Phase::Plan { "plans" } else { "applies" };
        let route = [collection, run.related(phase.as_str())];
        let mut document = self.api.read(&route).await?;
        let (mut offset, mut stripper, mut url_is_fresh) = (0, StripBytes::new(), true);
        self.log.begin(phase);
        loop {
            let mut bytes = match self.read_chunk(document.text("log-read-url"), offset).await {
                Err(error) if error.status == Some(StatusCode::FORBIDDEN) && !url_is_fresh => {
                    (document, url_is_fresh) = (self.api.read(&route).await?, true);
                    continue;
                }
                read => read?,
            };
            url_is_fresh = false;
            if bytes.is_empty() {
                // The status was read before the log, so no last bytes can be missed.
                if !["pending", "queued", "running"].contains(&document.text("status")) {
                    return Ok(());
                }
                tokio::time::sleep(PAUSE_AFTER_EMPTY_READ).await;
                document = self.api.read(&route).await?;
                continue;
            }
            offset += bytes.len();
            let ended = bytes.last() == Some(&ETX);
            bytes.retain(|byte| ![STX, ETX].contains(byte));
            let plain = stripper.strip_next(&bytes).collect::<Vec<_>>().concat();
            self.log.read(&plain);
            if show {
                // A closed pipe, as after `| head`, must not stop the command from following the
                // run.
                let text = if self.colour { &bytes } else { &plain };
                let _ = self.out.write_all(text).and_then(|()| self.out.flush());
            }
            if ended {
                return Ok(());
            }
        }
    }

    async fn read_chunk(&self, url: &str, offset: usize) -> Result<Vec<u8>, CallError> {
        let read = || async {
            let request =
                self.api.http.get(url).query(&[("offset", offset), ("limit", CHUNK_BYTES)]);
            read_body(send(request.timeout(READ_TIMEOUT)).await?, CHUNK_BYTES).await
        };
        with_retries(self.api.patience, Repeat::Idempotent, read).await
    }
}

/// The first signal cancels the run, which is then followed to its end. The second exits without
/// waiting.
pub async fn cancel_on_signal(
    api: &Api,
    run: &str,
    stop: &Stop,
    followed: impl Future<Output = Result<Resource>>,
) -> Result<Resource> {
    let cancel = async {
        stop.requested().await;
        let _ = writeln!(
            std::io::stderr(),
            "\nCanceling {run}. A second interrupt leaves without waiting."
        );
        let canceled = async {
            let can_cancel =
                api.read(&["runs", run]).await?.attributes["actions"]["is-cancelable"] == true;
            api.act(&["runs", run], if can_cancel { "cancel" } else { "discard" }, json!({})).await
        };
        if let Err(problem) = canceled.await.explain("cannot cancel the run") {
            tracing::warn!("{}", problem.message());
        }
        std::future::pending().await
    };
    tokio::select! {
        run = followed => run,
        never = cancel => never,
        () = stop.kill_due() => Err(Problem::new(format!("left before {run} had ended")).hint("see its page")),
    }
}
