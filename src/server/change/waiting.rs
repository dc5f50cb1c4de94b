//! A workspace's queue: starts the run whose turn has come, and logs why the others wait.

use super::transaction::Change;
use crate::protocol::Phase;
use crate::server::base::{MAX_WAITING_RUNS, Result};
use crate::server::model::{Lock, Run, Workspace};

const REMEMBERED_DELAYS: usize = 16;

pub struct Obstacle {
    /// What holds the workspace, and how to clear it.
    pub description: String,
    needs_a_person: bool,
}

impl Change<'_> {
    /// Writes `reason` to the log, unless it was given lately.
    pub async fn tell_delay(&mut self, run: &mut Run, reason: &str) -> Result<()> {
        self.note_delay(run, reason).await?;
        self.db.save_run(run).await
    }

    /// Like [`Self::tell_delay`], for a caller that saves the run.
    pub(super) async fn note_delay(&mut self, run: &mut Run, reason: &str) -> Result<()> {
        // A CLI is still reading the log of a plan that only updates the state.
        let phase = if run.life.has_ended_plan_log() { Phase::Apply } else { Phase::Plan };
        let delays = &mut run.progress.delays;
        match delays.iter().position(|told| told == reason) {
            Some(index) => drop(delays.remove(index)),
            None => self.log_line(&run.id, phase, &format!("Waiting: {reason}")).await?,
        }
        delays.push(reason.to_owned());
        delays.drain(..delays.len().saturating_sub(REMEMBERED_DELAYS));
        Ok(())
    }

    /// Starts a run that has just begun to wait, or logs why it cannot start yet.
    pub async fn enqueue(&mut self, run: &mut Run) -> Result<()> {
        match self.obstacle().await?.filter(|_| run.life.queues()) {
            Some(obstacle) => self.tell_delay(run, &obstacle.description).await,
            None => self.give_turn(run).await,
        }
    }

    /// Logs why runs wait. Unless a person has to act, only the next in line is told, or a long
    /// queue would fill every log.
    async fn tell_waiting_runs(&mut self) -> Result<()> {
        let Some(obstacle) = self.obstacle().await? else { return Ok(()) };
        let limit = if obstacle.needs_a_person { MAX_WAITING_RUNS } else { 1 };
        for mut run in self.db.queueing_runs(&self.workspace.id, limit).await? {
            self.tell_delay(&mut run, &obstacle.description).await?;
        }
        Ok(())
    }

    /// Describes what holds the workspace's lock, if anything does.
    pub async fn obstacle(&mut self) -> Result<Option<Obstacle>> {
        let slug = self.workspace.slug();
        let unlock =
            format!("  outrider workspace unlock --force {}", self.workspace.as_argument());
        let (description, needs_a_person) = match self.workspace.lock.clone() {
            None => return Ok(None),
            Some(Lock::Person { holder, reason, .. }) => {
                let advice = "If nobody is using it, its holder or an admin can unlock it:";
                let locked = format!("{slug} is locked, with the reason {reason:?}");
                (format!("{locked}, by {}. {advice}\n{unlock}", holder.name), true)
            }
            Some(Lock::Arriving { from }) => {
                let held =
                    format!("{slug} is a copy of {from}, and can only plan until its cut-over");
                (format!("{held}. An operator does that with `outrider migrate`"), true)
            }
            Some(Lock::Stranded { run, cause, .. }) => {
                let advice = how_to_recover(&self.workspace);
                let doubt = "resources may exist outside the state, and the run's error lists them";
                (format!("{slug} is locked after {run}, because {cause}; {doubt}.\n{advice}"), true)
            }
            Some(Lock::Run { run }) => {
                let Run { life, progress, .. } = self.db.run(&run).await?;
                let holder = format!("{run} is ahead in {slug}");
                if life.status.awaits_confirmation() {
                    let mut advice = format!("Whoever may apply can discard it:\n{unlock}");
                    if progress.give_way_at.is_some() {
                        let timeout = self.context.settings.deadlines.prompt_timeout;
                        let timeout = humantime::format_duration(timeout);
                        let gives_way = format!("It gives way {timeout} after its CLI has gone. ");
                        advice.insert_str(0, &gives_way);
                    }
                    (format!("{holder}, and its plan awaits confirmation. {advice}"), true)
                } else if life.awaits_sources {
                    let advice = format!("To stop it, run `outrider runs cancel {run}`");
                    (
                        format!("{holder}, and waits for a workspace that it depends on. {advice}"),
                        false,
                    )
                } else if life.is_held() {
                    let advice = format!("Whoever may apply can discard it:\n{unlock}");
                    (format!("{holder}, and its plan awaits policies or approvals. {advice}"), true)
                } else {
                    let advice = format!("To stop it, run `outrider runs cancel {run}`");
                    (format!("{holder}, and its {} is under way. {advice}", life.phase), false)
                }
            }
        };
        Ok(Some(Obstacle { description, needs_a_person }))
    }

    /// Starts whichever run's turn has come, and tells the others why they still wait.
    pub async fn advance(&mut self) -> Result<()> {
        loop {
            let next = match &self.workspace.lock {
                None => self.db.queueing_runs(&self.workspace.id, 1).await?.pop(),
                Some(Lock::Run { run }) => Some(self.db.run(run).await?),
                Some(_) => None,
            };
            match next.filter(|run| run.life.awaits_turn()) {
                Some(mut run) => self.give_turn(&mut run).await?,
                None => return self.tell_waiting_runs().await,
            }
        }
    }
}

pub fn how_to_recover(workspace: &Workspace) -> String {
    format!(
        "To review what the apply left, store it and unlock:\n  {}",
        workspace.recover_command()
    )
}
