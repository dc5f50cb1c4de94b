//! Requests to end a job early. A request can only bring a deadline forward, so their order does
//! not matter.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::problem::{Problem, Result};

/// How long an engine that has run out of time gets to finish the changes that it has begun.
const TIMEOUT_GRACE: Duration = Duration::from_secs(120);

/// The part of the agent's kill timeout that is kept for saving state: this share, up to the
/// maximum.
const SAVING_SHARE: f64 = 0.4;
const MAX_SAVING_TIME: Duration = Duration::from_secs(30);
const EXIT_TIME: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    Canceled,
    ForceCanceled,
    TimedOut(Duration),
    /// The agent was told to stop, and will be killed after this long.
    Terminated(Duration),
    /// The control plane no longer takes this agent's writes.
    Fenced,
}

impl StopReason {
    pub fn is_cancel(self) -> bool {
        matches!(self, Self::Canceled | Self::ForceCanceled | Self::Terminated(_))
    }

    /// How long the engine has between its interrupt and its kill; `None` is as long as it needs.
    fn grace(self) -> Option<Duration> {
        match self {
            Self::Canceled | Self::Fenced => None,
            Self::ForceCanceled => Some(Duration::ZERO),
            Self::TimedOut(_) => Some(TIMEOUT_GRACE),
            Self::Terminated(left) => Some(left - left.mul_f64(SAVING_SHARE).min(MAX_SAVING_TIME)),
        }
    }

    fn problem(self) -> Problem {
        match self {
            Self::Canceled => Problem::new("the run was canceled"),
            Self::ForceCanceled => Problem::new("the run was force-canceled"),
            Self::TimedOut(limit) => {
                let limit = humantime::format_duration(Duration::from_secs(
                    limit.as_secs_f64().ceil() as u64,
                ));
                Problem::new(format!("the job timed out after {limit}"))
                    .hint("raise the timeout, or split the configuration")
            }
            Self::Terminated(_) => {
                Problem::new("the run was canceled because its agent was told to stop")
                    .hint("the Nomad job was stopped or its node drained; start the run again")
            }
            Self::Fenced => {
                Problem::new("the control plane has taken the job away from this agent")
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Requests {
    first: Option<StopReason>,
    kill_at: Option<Instant>,
    exit_at: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Stop(watch::Sender<Requests>);

impl Stop {
    pub fn request(&self, reason: StopReason) {
        let tighten = |deadline: &mut Option<Instant>, after: Option<Duration>| {
            let asked = after.and_then(|after| Instant::now().checked_add(after));
            *deadline = deadline.iter().copied().chain(asked).min();
        };
        self.0.send_modify(|requests| {
            requests.first.get_or_insert(reason);
            tighten(&mut requests.kill_at, reason.grace());
            if let StopReason::Terminated(left) = reason {
                tighten(&mut requests.exit_at, Some(left.saturating_sub(EXIT_TIME)));
            }
        });
    }

    pub fn reason(&self) -> Option<StopReason> {
        self.0.borrow().first
    }

    /// Fails, with the reason, once a stop has been requested.
    pub fn check(&self) -> Result<()> {
        self.reason().map_or(Ok(()), |reason| Err(reason.problem()))
    }

    pub async fn requested(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|requests| requests.first.is_some()).await;
    }

    /// Abandons `work` at the first request to stop. Use it only for work that changes nothing
    /// outside the job.
    pub async fn unless_requested<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.requested() => Err(self.reason().unwrap_or(StopReason::Canceled).problem()),
            result = work => result,
        }
    }

    /// Returns when the engine must be killed.
    pub async fn kill_due(&self) {
        self.reached(|requests| requests.kill_at).await;
    }

    /// Abandons `work` when the agent is about to be killed.
    pub async fn unless_out_of_time<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            result = work => Ok(result),
            () = self.reached(|requests| requests.exit_at) => {
                Err(Problem::new("the agent's kill timeout ran out first"))
            }
        }
    }

    async fn reached(&self, deadline: impl Fn(&Requests) -> Option<Instant>) {
        let mut requests = self.0.subscribe();
        loop {
            let due = deadline(&requests.borrow_and_update());
            tokio::select! {
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => return,
                _ = requests.changed() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn seconds_until(event: impl Future) -> f64 {
        let start = Instant::now();
        event.await;
        start.elapsed().as_secs_f64()
    }

    #[tokio::test(start_paused = true)]
    async fn the_engine_is_killed_early_enough_to_save_its_state() {
        for (kill_timeout, killed_after) in [(5, 3.0), (600, 570.0)] {
            let stop = Stop::default();
            stop.request(StopReason::Canceled);
            stop.request(StopReason::Terminated(Duration::from_secs(kill_timeout)));
            assert_eq!(seconds_until(stop.kill_due()).await, killed_after);
            let saving = seconds_until(stop.unless_out_of_time(std::future::pending::<()>())).await;
            assert_eq!(killed_after + saving, kill_timeout as f64 - 0.25);
            assert_eq!(stop.reason(), Some(StopReason::Canceled));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_plain_cancel_never_kills() {
        let stop = Stop::default();
        stop.request(StopReason::Canceled);
        assert!(tokio::time::timeout(Duration::from_secs(86_400), stop.kill_due()).await.is_err());
    }
}
