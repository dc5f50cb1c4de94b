//! Recovery when results come late, storage fails or memory is short. The test writes the journals.

use prost::encoding::{bytes, encode_varint, uint64};
use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use super::journals::{keeps_journal, lose};
use super::leases::applying;
use super::recovery::{outrider, proposal, report};
use super::rescued::{leave_file, visit};

const BUILT_IN: &str = "provider[\"terraform.io/builtin/terraform\"]";

fn field(tag: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(tag, &value.as_ref().to_vec(), &mut encoded);
    encoded
}

fn number(tag: u32, value: u64) -> Vec<u8> {
    let mut encoded = Vec::new();
    uint64::encode(tag, &value, &mut encoded);
    encoded
}

/// A record in the format of `src/journal/record.rs`.
fn record(kind: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    let (envelope, mut record) = (field(kind, fields.concat()), Vec::new());
    encode_varint(envelope.len() as u64, &mut record);
    [record, envelope].concat()
}

fn header(format: u64) -> Vec<u8> {
    record(1, &[number(1, format), field(3, "l"), field(4, "1.6.0")])
}

/// The journal of a plan that creates `a`, `b` and `c`, of which `finished` are made. Without a
/// provider's answer, only the built-in provider's objects can be placed.
fn journal_of(provider: &str, finished: &[&str]) -> Vec<u8> {
    const WITH_UNKNOWN_ID: &[u8] = b"\x81\xa2id\xd4\0\0";
    let address = |name| field(1, format!("terraform_data.{name}"));
    let mut records = vec![header(1)];
    records.extend(["a", "b", "c"].map(|name| {
        let after = field(7, WITH_UNKNOWN_ID);
        record(2, &[address(name), field(3, provider), number(4, 1), after, field(8, "[]")])
    }));
    records.push(record(6, &[]));
    for name in finished {
        records.push(record(10, &[address(name), number(3, 4), field(4, format!("id-{name}"))]));
    }
    records.concat()
}

fn journal(finished: &[&str]) -> Vec<u8> {
    journal_of(BUILT_IN, finished)
}

#[track_caller]
fn send(agent: &Agent, journal: Vec<u8>) {
    let request = agent.call(Method::PATCH, "journal").header("Outrider-Journal-Offset", 0);
    Reply::to(request.body(journal)).is(200);
}

/// A lost apply in `app`, whose checkpoint of serial 1 is empty and whose journal has made `a`.
fn lost_apply(site: &Site) -> (String, String, Agent) {
    let (workspace, run, agent) = applying(site, "app");
    agent.write_state(&state_file("l", 1, &[]), true).is(200);
    send(&agent, journal(&["a"]));
    lose(&agent);
    (workspace, run, agent)
}

/// The current state's serial, and the names of its resources.
fn stored(site: &Site, workspace: &str) -> Value {
    let state: Value = serde_json::from_str(&site.api.current_state(workspace).unwrap()).unwrap();
    let names = state["resources"].as_array().unwrap().iter().map(|it| &it["name"]);
    json!([state["serial"], Vec::from_iter(names)])
}

fn asks_for_recovery(site: &Site) -> bool {
    let page = Visitor::signed_in(&site.address, &site.api.token).get("app/default/app");
    page.is(200).text.contains("Review the recovery")
}

#[test]
fn a_journals_tail_that_comes_after_the_acceptance_is_recovered_by_a_second_one() {
    let site = Site::without_agents(&[]);
    let (app, run, agent) = lost_apply(&site);
    outrider(&site, "recover app --yes").succeeds().says("node may hold more").says("`(planned)`");
    assert_eq!((stored(&site, &app), asks_for_recovery(&site)), (json!([2, ["a"]]), false));
    assert_eq!(report(&site, "recover app --yes")["run"], Value::Null);

    send(&agent, journal(&["a", "b"]));
    assert!(asks_for_recovery(&site));
    outrider(&site, "recover app --yes").succeeds().says("(1):\n  terraform_data.b: created");

    let file = leave_file(&site, &run, "journal", "");
    std::fs::write(&file, journal(&["a", "b", "c"])).unwrap();
    visit(&site, POOL_TOKEN);
    assert!(!file.exists() && asks_for_recovery(&site));
    outrider(&site, "recover app --yes").succeeds();
    assert_eq!(
        (stored(&site, &app), asks_for_recovery(&site)),
        (json!([4, ["a", "b", "c"]]), false)
    );

    site.api.write_state(&app, &state_file("l", 5, &[]), false).is(200);
    assert!(!keeps_journal(&site, &run));
    assert_eq!(report(&site, "recover app --yes")["run"], Value::Null);
}

#[test]
fn a_run_that_overtakes_late_results_is_warned_and_the_audit_trail_says_so() {
    let site = Site::without_agents(&[]);
    let (app, lost, agent) = lost_apply(&site);
    outrider(&site, "recover app --yes").succeeds();
    let run = site.api.queue(&app, json!({"auto-apply": true}));
    let planner = site.pool_agent().claim(&run, "plan");

    send(&agent, journal(&["a", "b"]));
    planner.finish();
    let applier = site.pool_agent().claim(&run, "apply");
    applier.write_state(&state_file("l", 3, &["a", "b"]), false).is(200);
    applier.finish();

    site.api.log(&run, "apply").says(&format!("{lost} has left results"));
    assert!(site.api.audit_trail("").contains(&format!("{lost} workspace.forgo-recovery")));
    assert!(!asks_for_recovery(&site));
}

#[test]
fn the_applys_own_late_state_wins_against_a_recovered_one_of_the_same_serial() {
    let site = Site::without_agents(&[]);
    let (app, _, agent) = lost_apply(&site);
    outrider(&site, "recover app --yes").succeeds();
    agent.write_state(&state_file("l", 1, &["old"]), false).is(409);
    assert!(!asks_for_recovery(&site));

    agent.write_state(&state_file("l", 2, &["a", "b"]), false).is(409);

    assert!(asks_for_recovery(&site));
    assert_eq!(report(&site, "recover app --yes")["added"], json!(["terraform_data.b"]));
    assert_eq!(stored(&site, &app), json!([3, ["a", "b"]]));
    assert_eq!(report(&site, "recover app --yes")["run"], Value::Null);
}

#[test]
fn a_failure_of_storage_stops_a_recovery_and_a_damaged_state_does_not() {
    let site = Site::without_agents(&[]);
    let (app, _, agent) = lost_apply(&site);
    let before = site.blob_names();
    agent.write_state(&state_file("l", 5, &["b"]), false).is(409);
    let late = site.blob_names().into_iter().find(|name| !before.contains(name)).unwrap();
    site.put_object(&late, b"damaged");

    site.sql("ALTER TABLE journal_chunks RENAME TO away");
    proposal(&site.api, &app).is(500);
    site.sql("ALTER TABLE away RENAME TO journal_chunks");

    outrider(&site, "recover app --yes").succeeds().says("it cannot be read");
    assert_eq!(stored(&site, &app), json!([2, ["a"]]));
}

#[test]
fn an_unreadable_journal_does_not_block_the_whole_states_and_is_not_forgotten() {
    let site = Site::without_agents(&[]);
    let (app, run, agent) = applying(&site, "app");
    send(&agent, header(99));
    lose(&agent);
    agent.write_state(&state_file("l", 3, &["a"]), false).is(409);

    outrider(&site, "recover app --yes").succeeds().says("the journal is not used");

    assert_eq!((stored(&site, &app), site.api.lock_reason(&app)), (json!([3, ["a"]]), None));
    assert!(keeps_journal(&site, &run) && asks_for_recovery(&site));
}

#[test]
fn a_force_cancel_keeps_the_lock_for_a_result_that_the_state_lacks_or_an_undelivered_journal() {
    let site = Site::without_agents(&[]);
    let other = "provider[\"example.com/a/t\"]";
    for (name, journal, is_incomplete) in [
        ("covered", journal(&[]), false),
        ("placed", journal(&["a"]), false),
        ("unplaced", journal_of(other, &["a"]), false),
        ("undelivered", journal(&[]), true),
    ] {
        let (workspace, run, agent) = applying(&site, name);
        send(&agent, journal);
        site.api.act(&run, "force-cancel").is(202);

        let job =
            json!({"type": "apply", "status": "canceled", "data": {"state_incomplete": true}});
        let result =
            json!({"status": "idle", "job": job, "outrider_journal_incomplete": is_incomplete});
        agent.status(result, 0).is(200);

        assert_eq!(site.api.lock_reason(&workspace).is_none(), name == "covered", "{name}");
    }
}

#[test]
fn a_state_and_journal_that_are_too_large_for_the_servers_memory_wait_for_more() {
    let mut site = Site::without_agents(&[("NOMAD_MEMORY_LIMIT", "8")]);
    let (app, run, agent) = applying(&site, "app");
    let large = state_file("l", 1, &[]) + &" ".repeat(1 << 20);
    agent.write_state(&large, true).is(200);
    send(&agent, journal(&[]));
    site.api.act(&run, "force-cancel").is(202);
    agent.report("canceled", None, json!({"state_incomplete": true})).is(200);

    outrider(&site, "recover app --yes").exits(1).says("give it at least 16 MiB");
    assert!(site.api.lock_reason(&app).is_some());
    let offer = site.api.request(Method::POST, &format!("workspaces/{app}/recovery"));
    Reply::to(offer.body(large)).is(413).says("the offered state");

    site.set("NOMAD_MEMORY_LIMIT", "16");
    site.restart();
    outrider(&site, "recover app --yes").succeeds().says("unlocked");
}

#[test]
fn a_state_pushed_under_the_lock_leaves_the_journal_recoverable_and_is_warned_of() {
    let site = Site::without_agents(&[]);
    let (app, ..) = lost_apply(&site);
    site.api.write_state(&app, &state_file("l", 2, &["mine"]), false).is(200);
    site.api.locking(&app, "force-unlock").is(200);
    assert!(asks_for_recovery(&site));

    let done = report(&site, "recover app --yes");

    assert_eq!(done["added"], json!(["terraform_data.a"]));
    assert!(done["warnings"].to_string().contains("may undo"), "{done:#}");
    assert_eq!(stored(&site, &app), json!([3, ["a", "mine"]]));
}
