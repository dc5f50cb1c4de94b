//! Two servers on one database and bucket. `nomad::production` has them on Nomad, behind nginx.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

use jiff::Timestamp;
use serde_json::json;

use super::harness::*;
use super::journals::journal_size;
use crate::support::{External, Scratch, eventually};

/// Starts two replicas at the same time, on an empty database.
pub fn replicas() -> [Site; 2] {
    replicas_with(&[])
}

fn replicas_with(settings: &[(&str, &str)]) -> [Site; 2] {
    let external = Arc::new(External::new());
    let start = || {
        let mut site = Site::stopped(Scratch::new(), Some(external.clone()));
        site.set("TFE_OPERATIONAL_MODE", "active-active");
        site.set("TFE_RUN_PIPELINE_DRIVER", "none");
        site.set("OUTRIDER_POOL_TOKEN", POOL_TOKEN);
        site.set("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN);
        settings.iter().for_each(|(name, value)| site.set(name, value));
        site.resume();
        site
    };
    thread::scope(|scope| [(); 2].map(|()| scope.spawn(start)).map(|site| site.join().unwrap()))
}

#[test]
fn each_job_goes_to_one_agent_and_an_apply_outlives_its_replica() {
    let [mut first, second] = replicas();
    let workspace = first.api.workspace("app");
    let agents: Vec<_> = (0..12).map(|index| [&first, &second][index % 2].pool_agent()).collect();
    let (queued, claimed) = thread::scope(|scope| {
        let polls: Vec<_> = agents.iter().map(|agent| scope.spawn(|| agent.poll(50))).collect();
        let queue = |_| first.api.queue(&workspace, json!({"plan-only": true}));
        let queued: BTreeSet<_> = (0..agents.len()).map(queue).collect();
        let jobs = polls.into_iter().map(|poll| poll.join().unwrap().is(200).json());
        (queued, jobs.map(|job| text(&job["data"]["run_id"])).collect::<BTreeSet<_>>())
    });
    assert_eq!(claimed, queued);

    let run = second.api.queue(&workspace, json!({"auto-apply": true}));
    first.pool_agent().claim(&run, "plan").finish();
    let agent = first.pool_agent().claim(&run, "apply");
    agent.log(Some(0), "one\n").is(200);
    let so_far = second.api.log(&run, "apply").says("one").text.len();
    let rest = json!(format!("{}?offset={so_far}", text(&second.api.log_url(&run, "apply"))));
    thread::scope(|scope| {
        let reader = scope.spawn(|| second.api.download(&rest));
        agent.log(Some(4), "two\n").is(200);
        assert_eq!(reader.join().unwrap().text, "two\n");
    });

    agent.journal(0, "one").is(200);

    first.kill();
    let agent = agent.moved_to(&second.address);
    agent.journal(0, "one, two").is(200);
    assert_eq!(journal_size(&second, &run), Some(8));
    let state = state_file("lineage", 1, &["a"]);
    agent.log(Some(4), "two\nthree\n").is(200);
    agent.write_state(&state, false).is(200);
    agent.finish();
    second.api.log(&run, "apply").says("one\ntwo\nthree\n");
    assert_eq!(second.api.status(&run), "applied");
    assert_eq!(second.api.current_state(&workspace), Some(state));
    second.pool_agent().poll(0).is(204);
}

#[test]
fn a_replica_recovers_when_the_database_drops_its_connections() {
    let [first, second] = replicas();
    let workspace = first.api.workspace("app");
    let agent = second.pool_agent();
    first.sql(
        "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name = 'outrider'",
    );
    for site in [&first, &second] {
        // After this many answers in a row, the pool has replaced every broken connection.
        let is_well = || (0..25).all(|_| site.api.get("ping").status == 204);
        eventually("the replica answers", || is_well().then_some(()));
    }
    let lock = || Some(first.api.locking(&workspace, "lock")).filter(|reply| reply.status != 500);
    eventually("the replica writes", lock).is(200);
    let run = first.api.queue(&workspace, json!({"plan-only": true}));
    let poll = || Some(agent.poll(20)).filter(|reply| reply.status == 200);
    eventually("the other replica hands the job out", poll).says(&run);
}

#[test]
fn the_identity_keys_rotate_on_schedule_once_for_all_replicas() {
    let [first, second] = replicas_with(&[("OUTRIDER_IDENTITY_KEY_LIFETIME", "3s")]);
    let keys = |site: &Site| {
        let listed = site.api.get("admin/oidc-settings/keys").is(200).json();
        listed["data"].as_array().unwrap().clone()
    };
    let before = keys(&first);
    let after =
        eventually("two keys have retired", || Some(keys(&second)).filter(|it| it.len() >= 4));
    let oldest_first = Vec::from_iter(after.iter().rev().map(|key| &key["id"]));
    assert_eq!(oldest_first[..2], [&before[0]["id"], &before[1]["id"]]);

    // A key is kept for a fixed time after it retires, so these are as far apart as the rotations.
    let until = |key: &serde_json::Value| text(&key["attributes"]["published-until"]);
    let ends =
        Vec::from_iter(after[2..].iter().map(|key| until(key).parse::<Timestamp>().unwrap()));
    assert!(ends.windows(2).all(|pair| pair[0].duration_since(pair[1]).as_secs() >= 3), "{ends:?}");
    assert!(ends[0].duration_since(Timestamp::now()).as_hours() >= 24);
    assert!(first.api.audit_trail("").contains(&"(server) identity-key.rotate".to_owned()));
}
