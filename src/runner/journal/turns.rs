//! Gives the engine one answer of a kind at a time, so that its next message names that answer.
//!
//! An answer has no address, and two may look alike in all but a secret. The providers still work
//! side by side: only their answers take turns, each for the moment that the engine needs to print
//! a line.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::journal::Operation;

/// How long a turn lasts if no message comes, as when the engine finds fault with the answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// After this many such turns, the taking of turns ends, so that it never holds an apply up for long.
const MAX_SILENT_TURNS: u32 = 5;

/// A resource type, and what is done to its objects.
pub type Kind = (String, Operation);

#[derive(Default)]
pub struct Turns {
    lanes: Mutex<HashMap<Kind, Arc<Lane>>>,
    silent_turns: AtomicU32,
    abandoned: CancellationToken,
}

#[derive(Default)]
struct Lane {
    turn: tokio::sync::Mutex<()>,
    named: Notify,
}

impl Turns {
    /// Calls `release` when it is the answer's turn, and returns when that turn is over.
    pub async fn take(&self, kind: Kind, release: impl FnOnce()) {
        let lane = self.lanes.lock().entry(kind).or_default().clone();
        let _turn = lane.turn.lock().await;
        let named = lane.named.notified();
        release();
        tokio::select! {
            biased;
            () = named => {}
            () = self.abandoned.cancelled() => {}
            () = tokio::time::sleep(PATIENCE) => {
                if self.silent_turns.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_SILENT_TURNS {
                    self.abandon();
                }
            }
        }
    }

    /// Ends the present turn, since the engine has named its answer.
    pub fn end(&self, kind: &Kind) {
        if let Some(lane) = self.lanes.lock().get(kind) {
            lane.named.notify_waiters();
        }
    }

    /// Lets every answer through at once from now on.
    pub fn abandon(&self) {
        self.abandoned.cancel();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_waits_for_the_message_about_the_last_one_of_its_kind_but_not_for_ever() {
        let (turns, start, released) = (Turns::default(), Instant::now(), Mutex::new(Vec::new()));
        let kind = |name: &str| (name.to_owned(), Operation::Create);
        let note = |name| released.lock().push((name, start.elapsed().as_secs()));
        let answers = ["a"; 8].map(|it| turns.take(kind(it), move || note(it)));
        let engine = async {
            let other = turns.take(kind("b"), || note("b"));
            tokio::join!(other, async {
                sleep(Duration::from_secs(1)).await;
                turns.end(&kind("a"));
                turns.end(&kind("b"));
            });
        };
        tokio::join!(join_all(answers), engine);
        let mut times = vec![("a", 0), ("b", 0)];
        times.extend([1, 6, 11, 16, 21, 26, 26].map(|seconds| ("a", seconds)));
        assert_eq!(*released.lock(), times);
    }
}
