//! The journal of an apply on the server: who may append to it, and when it goes.

use reqwest::Method;
use serde_json::json;

use super::harness::*;
use super::leases::applying;

/// How many bytes the server has had of the run's journal, or `None` if it has no journal.
pub fn journal_size(site: &Site, run: &str) -> Option<usize> {
    site.sql(&format!("SELECT size FROM journals WHERE run_id = '{run}'")).parse().ok()
}

/// Whether the server holds any of the journal's content.
pub fn keeps_journal(site: &Site, run: &str) -> bool {
    site.sql(&format!("SELECT COUNT(*) FROM journal_chunks WHERE run_id = '{run}'")) != "0"
}

fn chunk_count(site: &Site) -> String {
    site.sql("SELECT COUNT(*) FROM journal_chunks")
}

/// The agent leaves without a result, so its apply is lost and keeps the workspace locked.
pub fn lose(agent: &Agent) {
    agent.status(json!({"status": "exited"}), 0).is(200);
}

#[test]
fn repeated_overlapping_and_reordered_chunks_change_nothing_and_none_is_stored_in_the_clear() {
    let mut site = Site::without_agents(&[]);
    let (_, run, agent) = applying(&site, "app");

    agent.journal(10, "tell-tale2").is(409).says("resume at 0");
    std::thread::scope(|scope| {
        for _copy in 0..6 {
            scope.spawn(|| agent.journal(0, "tell-tale1").is(200));
        }
    });
    agent.journal(5, "tale1tell-tale2").is(200);
    agent.journal(0, "tell-tale1").is(200);
    agent.journal(20, "").is(200);
    assert!(!site.server().output().contains("tell-tale"));
    site.restart();

    assert_eq!((journal_size(&site, &run), chunk_count(&site).as_str()), (Some(20), "2"));
    assert!(!site.stored_bytes().contains("tell-tale"));
}

#[test]
fn a_chunk_needs_an_offset_and_keeps_to_the_limits() {
    let site = Site::without_agents(&[]);
    let (_, run, agent) = applying(&site, "app");
    let full = "x".repeat(1 << 20);

    Reply::to(agent.call(Method::PATCH, "journal").body("x")).is(400).says("journal-offset");
    agent.journal(0, &format!("{full}x")).is(413).says("1 MiB");
    agent.journal(0, &full).is(200);
    agent.journal(u64::MAX, "x").is(413);
    site.sql(&format!("UPDATE journals SET size = {}", (1 << 30) - 1));
    agent.journal((1 << 30) - 1, "xx").is(413).says("1024 MiB");
    agent.journal((1 << 30) - 1, "x").is(200);

    assert_eq!(journal_size(&site, &run), Some(1 << 30));
}

#[test]
fn only_the_applys_own_agent_appends_even_without_its_lease() {
    let site = Site::without_agents(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({"auto-apply": true}));
    let planner = site.pool_agent().claim(&run, "plan");
    planner.finish();
    let agent = site.pool_agent().claim(&run, "apply");
    let (_, other_run, other) = applying(&site, "other");

    planner.journal(0, "planner").is(409).says("claimed an apply");
    site.pool_agent().journal(0, "idle").is(409).says("claimed an apply");
    other.journal(0, "other").is(200);
    let mut impostor = other.clone();
    impostor.id = agent.id.clone();
    impostor.journal(0, "impostor").is(401);
    for token in [&agent.job["token"], &agent.job["outrider"]["shared_states"]["token"]] {
        let mut code = Agent::new(&site.address, &text(token));
        (code.id, code.instance) = (agent.id.clone(), agent.instance.clone());
        code.journal(0, "run code").is(401);
    }
    assert_eq!([&run, &other_run].map(|run| journal_size(&site, run)), [Some(0), Some(5)]);

    lose(&agent);
    site.api.await_status(&run, "errored");
    agent.journal(0, "late").is(200);
    assert_eq!(journal_size(&site, &run), Some(4));
}

#[test]
fn a_journal_goes_when_its_apply_reports_a_whole_state_and_never_comes_back() {
    let site = Site::without_agents(&[]);
    for (status, is_whole) in [("finished", true), ("errored", true), ("canceled", false)] {
        let (_, run, agent) = applying(&site, status);
        agent.journal(0, "record").is(200);
        agent.write_state(&state_file("l", 1, &["a"]), false).is(200);
        assert_eq!(journal_size(&site, &run), Some(6));

        agent.report(status, None, json!({"state_incomplete": !is_whole})).is(200);

        if is_whole {
            agent.journal(0, "record").is(409).says("journal-covered");
            assert_eq!(chunk_count(&site), "0");
        }
        assert_eq!(journal_size(&site, &run), (!is_whole).then_some(6));
    }
}

#[test]
fn a_lost_applys_journal_stays_until_a_state_follows_the_unlocking() {
    let site = Site::without_agents(&[]);
    let [(pushed, pushed_run, first), (applied, applied_run, second), (deleted, _, third)] =
        ["pushed", "applied", "deleted"].map(|name| applying(&site, name));
    for (workspace, agent) in [(&pushed, &first), (&applied, &second), (&deleted, &third)] {
        agent.journal(0, "record").is(200);
        lose(agent);
        agent.write_state(&state_file("l", 9, &["late"]), false).is(409);
        site.api.write_state(workspace, &state_file("l", 1, &[]), false).is(200);
        site.api.locking(workspace, "force-unlock").is(200);
    }
    // A state that is set aside covers nothing.
    site.api.write_state(&pushed, &state_file("other", 2, &[]), false).is(409);
    assert_eq!(chunk_count(&site), "3");

    site.api.write_state(&pushed, &state_file("l", 2, &[]), false).is(200);
    first.journal(0, "record").is(200);
    first.journal(6, "late").is(409).says("never had");
    assert_eq!([&pushed_run, &applied_run].map(|run| keeps_journal(&site, run)), [false, true]);

    let (_, next_run, next) = applying(&site, "applied");
    next.journal(0, "next").is(200);
    second.journal(6, "late").is(409).says("apply-under-way");
    next.write_state(&state_file("l", 2, &[]), true).is(200);
    assert_eq!([&applied_run, &next_run].map(|run| keeps_journal(&site, run)), [false, true]);

    site.api.delete(&format!("workspaces/{deleted}")).is(204);
    third.journal(6, "late").is(404);
    assert_eq!(chunk_count(&site), "1");
}

#[test]
fn an_apply_that_a_replica_of_an_earlier_release_has_handed_out_keeps_its_journal() {
    let site = Site::without_agents(&[]);
    let [(_, leased, first), (_, lost, second)] =
        ["leased", "lost"].map(|name| applying(&site, name));
    site.sql("DELETE FROM journals");
    lose(&second);

    first.journal(0, "record").is(200);
    second.journal(0, "record").is(200);

    assert_eq!([&leased, &lost].map(|run| journal_size(&site, run)), [Some(6); 2]);
}
