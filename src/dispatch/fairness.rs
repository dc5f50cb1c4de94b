//! Which waiting jobs get the pool's free places.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{OpenJob, Stage};
use crate::protocol::Phase;

/// Workspaces in the order of their next turn. If a restart loses it, each workspace waits at most
/// one more round.
pub(super) type TurnOrder = Vec<String>;

/// Picks the jobs to start, and returns them with the new order of turns.
///
/// A place goes to the workspace with the fewest agents, and among those to the one whose turn is
/// next, which then goes to the back. A workspace's applies go before its plans, since they hold
/// its lock. Jobs of low priority get what is left.
pub(super) fn choose<'a>(
    jobs: &'a [OpenJob],
    cap: usize,
    turns: &[String],
) -> (Vec<&'a OpenJob>, TurnOrder) {
    let mut agents = HashMap::<&str, usize>::new();
    let mut waiting = HashMap::<&str, VecDeque<&OpenJob>>::new();
    for job in jobs {
        *agents.entry(&job.workspace).or_default() += usize::from(job.stage != Stage::Waiting);
    }
    let (spare, urgent): (Vec<_>, Vec<_>) =
        jobs.iter().filter(|job| job.stage == Stage::Waiting).partition(|job| job.low_priority);
    let (applies, plans): (Vec<_>, Vec<_>) =
        urgent.into_iter().partition(|job| job.phase == Phase::Apply);
    for job in applies.into_iter().chain(plans) {
        waiting.entry(&job.workspace).or_default().push_back(job);
    }
    let mut seen = HashSet::new();
    let mut turns: Vec<&str> = (turns.iter().chain(jobs.iter().map(|job| &job.workspace)))
        .map(String::as_str)
        .filter(|workspace| agents.contains_key(workspace) && seen.insert(*workspace))
        .collect();

    let mut chosen = Vec::new();
    for _ in agents.values().sum()..cap {
        let wants = |place: &usize| waiting.get(turns[*place]).is_some_and(|jobs| !jobs.is_empty());
        let Some(place) = (0..turns.len()).filter(wants).min_by_key(|place| agents[turns[*place]])
        else {
            break;
        };
        let workspace = turns.remove(place);
        turns.push(workspace);
        *agents.entry(workspace).or_default() += 1;
        chosen.extend(waiting.get_mut(workspace).and_then(VecDeque::pop_front));
    }
    chosen.extend(spare.into_iter().take(cap.saturating_sub(agents.values().sum())));
    (chosen, turns.into_iter().map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::protocol::{JobId, RunId};

    fn job(workspace: &str, phase: Phase, stage: Stage) -> OpenJob {
        let workspace = workspace.to_owned();
        OpenJob {
            id: JobId::random(),
            run_id: RunId::random(),
            phase,
            workspace,
            image: None,
            low_priority: false,
            stage,
            ticket: None,
            child: None,
        }
    }

    fn plans(workspace: &str, count: usize) -> Vec<OpenJob> {
        (0..count).map(|_| job(workspace, Phase::Plan, Stage::Waiting)).collect()
    }

    /// The workspaces in the order served, when each batch ends before the next is chosen.
    fn served(mut jobs: Vec<OpenJob>, cap: usize) -> Vec<String> {
        let (mut order, mut turns) = (Vec::new(), TurnOrder::new());
        while !jobs.is_empty() {
            let (chosen, next) = choose(&jobs, cap, &turns);
            assert_eq!(chosen.len(), cap.min(jobs.len()));
            order.extend(chosen.iter().map(|job| job.workspace.clone()));
            let ended: Vec<_> = chosen.iter().map(|job| job.id.clone()).collect();
            jobs.retain(|job| !ended.contains(&job.id));
            turns = next;
        }
        order
    }

    #[test]
    fn five_hundred_plans_do_not_starve_one() {
        for cap in [1, 2, 10] {
            assert_eq!(served([plans("big", 500), plans("small", 1)].concat(), cap)[1], "small");
        }
    }

    #[test]
    fn a_free_place_goes_to_the_workspace_with_the_fewest_agents() {
        let busy = vec![job("big", Phase::Plan, Stage::Claimed)];
        let jobs = [busy, plans("big", 3), plans("small", 1)].concat();
        let (chosen, _) = choose(&jobs, 2, &[]);
        assert_eq!(chosen.iter().map(|job| &job.id).collect::<Vec<_>>(), [&jobs[4].id]);
        assert!(choose(&jobs, 1, &[]).0.is_empty());
    }

    #[test]
    fn an_apply_goes_before_its_workspaces_older_plans() {
        let jobs = [plans("a", 3), vec![job("a", Phase::Apply, Stage::Waiting)]].concat();
        assert_eq!(choose(&jobs, 1, &[]).0[0].id, jobs[3].id);
    }

    #[test]
    fn a_job_of_low_priority_gets_only_a_place_that_nobody_wants() {
        let check = OpenJob { low_priority: true, ..job("idle", Phase::Plan, Stage::Waiting) };
        let jobs = [vec![check], plans("busy", 2)].concat();
        for cap in [1, 2, 3] {
            assert_eq!(served(jobs.clone(), cap), ["busy", "busy", "idle"]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]
        #[test]
        fn every_workspace_has_a_turn_before_any_has_two(
            owners in prop::collection::vec(0..6u8, 1..60),
            cap in 1..5usize,
        ) {
            let jobs = owners.iter().flat_map(|owner| plans(&owner.to_string(), 1)).collect();
            let workspaces = owners.iter().collect::<HashSet<_>>().len();
            let first_round: HashSet<_> = served(jobs, cap).into_iter().take(workspaces).collect();
            prop_assert_eq!(first_round.len(), workspaces);
        }
    }
}
