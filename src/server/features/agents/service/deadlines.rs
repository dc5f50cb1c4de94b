//! Ends whatever has waited too long, so that no run is left hanging.

use std::time::Duration;

use humantime::format_duration;
use jiff::Timestamp;

use crate::protocol::{JobId, Signal};
use crate::server::base::{Control, Result, Topic, woken};
use crate::server::model::{Event, JobStage};

/// Agents that back off through an outage need this long to notice that it is over.
const RECONNECT: Duration = Duration::from_secs(7);
const LONGEST_TICK: Duration = Duration::from_secs(1);
const SHORTEST_SLEEP: Duration = Duration::from_millis(100);
const LONGEST_SLEEP: Duration = Duration::from_secs(60 * 60);

impl Control {
    /// While jobs are open this ticks, since only a late tick shows that the process was frozen.
    pub async fn keep_deadlines(&self) {
        let lease = self.settings.deadlines.lease;
        let (tick, tolerance) = ((lease / 8).min(LONGEST_TICK), lease / 4);
        let mut news = self.store.notifier().subscribe(Topic::Queue);
        // Unset when the server has just started, or has been unable to serve.
        let mut expected_by = None;
        loop {
            let now = Timestamp::now();
            let outage = self.store.take_failure() || expected_by.is_none_or(|time| now > time);
            news.mark_unchanged();
            let pass = self.enforce_deadlines(now, outage).await;
            let idle_for = pass.as_ref().ok().copied().flatten();
            expected_by = pass.is_ok().then(|| now + idle_for.unwrap_or(tick) + tolerance);
            match (pass, idle_for) {
                (Err(_), _) => tokio::time::sleep(LONGEST_TICK).await,
                (_, None) => tokio::time::sleep(tick).await,
                (_, Some(idle)) => drop(woken(&mut news, tokio::time::Instant::now() + idle).await),
            }
        }
    }

    /// Returns how long there will be nothing to do, if no job is open.
    async fn enforce_deadlines(&self, now: Timestamp, outage: bool) -> Result<Option<Duration>> {
        if outage {
            // Nobody could reach the server, so everyone gets a whole lease to do it now.
            let mut db = self.store.write().await?;
            db.postpone_jobs(Timestamp::now() + self.settings.deadlines.lease + RECONNECT).await?;
            db.commit().await?;
        }
        let mut db = self.store.read();
        // One run that cannot be ended must not keep the others waiting.
        let complain = |run, failure| tracing::error!(%run, "cannot enforce a deadline: {failure}");
        for job in db.jobs_due(now).await? {
            self.expire_job(&job.id, now).await.unwrap_or_else(|error| complain(job.run, error));
        }
        for run in db.unconfirmed_runs_due(now).await? {
            let enforced = if run.progress.confirm_by.is_some_and(|time| time <= now) {
                self.expire_plan(&run.id).await
            } else {
                self.give_way(&run.id).await
            };
            enforced.unwrap_or_else(|error| complain(run.id, error));
        }
        if db.has_open_jobs().await? {
            return Ok(None);
        }
        let next = db.next_run_deadline().await?.unwrap_or(Timestamp::MAX);
        let idle = Duration::try_from(next.duration_since(now)).unwrap_or_default();
        Ok(Some(idle.clamp(SHORTEST_SLEEP, LONGEST_SLEEP)))
    }

    async fn expire_job(&self, id: &JobId, now: Timestamp) -> Result<()> {
        let (mut change, job) = self.change_job(id).await?;
        if job.deadline.is_none_or(|deadline| deadline > now) {
            return Ok(());
        }
        let deadlines = &self.settings.deadlines;
        let run = change.db.run(&job.run).await?;
        let (event, cause) = match job.stage {
            JobStage::Ticketed { .. } if run.progress.start_by > Some(now) => {
                let lifetime = format_duration(self.settings.ticket_lifetime());
                (Event::TicketExpired, format!("none used its ticket within {lifetime}"))
            }
            JobStage::Waiting | JobStage::Ticketed { .. } => {
                let waited = format_duration(deadlines.queue_timeout);
                let reason = run.progress.delays.last().map_or("none came", String::as_str);
                let hint = "make room for agents, or raise the server's --queue-timeout";
                let cause = format!("no agent took the {} within {waited}: {reason}", job.phase);
                (Event::NeverStarted, format!("{cause}\nhint: {hint}"))
            }
            _ if job.overran && run.life.signal == Some(Signal::ForceCancel) => (
                Event::Overran,
                "the agent did not stop when the run was force-canceled".to_owned(),
            ),
            _ if job.overran => {
                let timeout = format_duration(self.timeout_of(&run));
                let cause =
                    format!("the {} timed out after {timeout}, and did not stop", job.phase);
                let hint = "raise the workspace's `timeout`, or the server's --job-timeout";
                (Event::Overran, format!("{cause}\nhint: {hint}"))
            }
            _ => {
                let lease = format_duration(deadlines.lease);
                (Event::AgentLost, format!("the agent was lost: it sent no heartbeat for {lease}"))
            }
        };
        change.fire_for(&job, event, &cause).await?;
        change.commit().await.map(drop)
    }
}
