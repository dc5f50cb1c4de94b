//! Who holds a workspace's lock, and the lock that a lost apply leaves.

use super::transaction::Change;
use super::waiting::how_to_recover;
use crate::protocol::Phase;
use crate::server::authz::Principal;
use crate::server::base::{Failure, Result};
use crate::server::model::{Lock, Run};

impl Change<'_> {
    /// Leaves the workspace locked after an apply whose state is in doubt, and logs how to recover.
    pub async fn strand(&mut self, run: &Run) -> Result<()> {
        let error = run.progress.error.as_deref().and_then(|error| error.lines().next());
        let cause =
            error.unwrap_or("its apply did not end cleanly").trim_end_matches('.').to_owned();
        let child = self.job_of(run).await?.child;
        self.workspace.lock = Some(Lock::Stranded { run: run.id.clone(), cause, child });
        let advice = format!("\nThe workspace stays locked.\n{}", how_to_recover(&self.workspace));
        self.log_line(&run.id, Phase::Apply, &advice).await
    }

    /// Fails unless `principal` may write state: under their own lock, under none, or after a lost
    /// apply.
    pub async fn require_free_for(&mut self, principal: &Principal) -> Result<()> {
        match &self.workspace.lock {
            None | Some(Lock::Stranded { .. }) => Ok(()),
            Some(Lock::Person { holder, .. }) if principal.is(holder) => Ok(()),
            Some(_) => Err(self.locked().await),
        }
    }

    /// A refusal that says who holds the lock.
    pub async fn locked(&mut self) -> Failure {
        match self.obstacle().await {
            Ok(Some(obstacle)) => Failure::conflict(obstacle.description),
            Ok(None) => Failure::conflict(format!("{} is not locked", self.workspace.slug())),
            Err(failure) => failure,
        }
    }
}
