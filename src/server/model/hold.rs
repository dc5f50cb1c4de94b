//! Says why the gate is closed to a plan.

use super::approval::Demand;
use super::lifecycle::Verdict;
use super::policy_check::PolicyCheck;
use super::run::Run;

impl Run {
    /// The run's policy check, once it has a verdict.
    pub fn policy_check(&self) -> Option<&PolicyCheck> {
        let is_judged = !matches!(self.life.gate.verdict, Verdict::NoPolicies | Verdict::Pending);
        self.progress.policies.as_ref().filter(|_| is_judged)
    }

    pub fn awaits_override(&self) -> bool {
        self.life.gate.verdict == Verdict::Failed && self.life.is_at_gate()
    }

    /// Whether the plan destroys or replaces something. A plan whose changes are unknown may, even
    /// if it is said to have none: that comes from output which run code can write.
    pub fn may_destroy(&self) -> bool {
        self.progress.planned.resource_destructions > 0 || self.progress.destroys != Some(false)
    }

    /// Describes the approvals that are missing, if any are.
    pub fn missing_approvals(&self) -> Option<String> {
        let unmet = self.progress.demands.iter().filter(|demand| demand.missing() > 0);
        let unmet = Vec::from_iter(unmet.map(Demand::describe_missing));
        (!unmet.is_empty()).then(|| unmet.join(", and "))
    }

    /// Whether the gate is closed until a person acts, and not only until the plan has been read.
    pub fn gate_needs_a_person(&self) -> bool {
        let progress = &self.progress;
        self.life.is_at_gate()
            && (self.life.gate.verdict == Verdict::Failed
                || self.missing_approvals().is_some()
                || (progress.policy_demands_approval && progress.demands.is_empty()))
    }

    /// Why the plan cannot be applied yet, and who can change that.
    pub fn why_gate_is_closed(&self) -> Option<String> {
        let (id, gate) = (&self.id, self.life.gate);
        if !self.life.is_at_gate() || gate.is_open() {
            return None;
        }
        Some(match (gate.verdict, self.missing_approvals()) {
            (Verdict::Pending, _) => "the policies are being evaluated".to_owned(),
            (Verdict::Failed, _) => format!(
                "the plan has failed its policies. Someone with that right can override this on its \
                 page, or with `outrider policy override {id} --reason TEXT`"
            ),
            (_, Some(missing)) => format!(
                "the plan needs {missing}. Approve it on its page, or with `outrider runs approve {id}`"
            ),
            _ if self.gate_needs_a_person() => {
                "a policy demands approvals, and no rule says whose. An admin can add one with \
                 `outrider approval require --when policy`"
                    .to_owned()
            }
            _ => "the plan's changes are being listed".to_owned(),
        })
    }
}
