//! Run triggers, with agents that the test plays.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::harness::*;
use crate::support::eventually;

thread_local!(static SERIAL: Cell<u64> = const { Cell::new(0) });

/// Claims the next `count` jobs, which must be of this phase, and returns them by workspace.
pub fn claim(site: &Site, phase: &str, count: usize) -> BTreeMap<String, Agent> {
    let next = |_| {
        let mut agent = site.pool_agent();
        let reply =
            eventually("a job comes", || Some(agent.poll(20)).filter(|it| it.status != 204));
        agent.job = reply.is(200).json()["data"].clone();
        assert_eq!(agent.job["operation"], phase, "{}", agent.job["workspace_name"]);
        (text(&agent.job["workspace_name"]), agent)
    };
    (0..count).map(next).collect()
}

/// Ends an apply, with a new state whose one output has `value`.
pub fn finish_apply(agent: &Agent, value: &str) {
    SERIAL.set(SERIAL.get() + 1);
    let mut state: Value = state_file("l", SERIAL.get(), &[]).parse().unwrap();
    state["outputs"] = json!({"id": {"value": value, "type": "string"}});
    agent.write_state(&state.to_string(), false).is(200);
    agent.finish();
}

/// Plays the plan and the apply of the one run that is queued, which must be the workspace's.
pub fn play(site: &Site, workspace: &str, value: &str) {
    claim(site, "plan", 1)[workspace].finish();
    finish_apply(&claim(site, "apply", 1)[workspace], value);
}

pub fn apply(site: &Site, workspace: &str, value: &str) {
    site.api.queue(&site.api.workspace(workspace), json!({"auto-apply": true}));
    play(site, workspace, value);
}

/// A workspace that was applied once, and whose triggered runs apply unasked.
pub fn follower(site: &Site, name: &str) -> String {
    let id = site.api.workspace(name);
    site.outrider_as(&site.api, &format!("workspace update {name} --auto-apply-run-trigger"))
        .succeeds();
    apply(site, name, "first");
    id
}

pub fn await_delay(api: &Api, workspace: &str, reason: &str) {
    eventually(&format!("{workspace} waits because of {reason:?}"), || {
        let all = api.get("organizations/default/dependencies").is(200);
        let mut delays = all.each("workspace-name").into_iter().zip(all.each("plan-waits-because"));
        delays.find(|(name, why)| {
            name == workspace && why.as_str().is_some_and(|it| it.contains(reason))
        })
    });
}

#[test]
fn triggers_are_managed_with_the_rights_of_both_ends_and_form_no_cycle() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let [network, secret, app] = ["network", "secret", "app"].map(|name| api.workspace(name));
    let trigger = api.add_trigger(&secret, &network).is(201);
    assert_eq!(trigger.attribute("sourceable-name"), "network");
    site.outrider_as(api, "dependency add app --on secret").succeeds();
    api.add_trigger(&secret, &network).is(422).says("already has");
    api.add_trigger(&app, &app).is(422).says("app → app");
    api.add_trigger(&network, &app).is(422).says("network → app → secret → network");
    api.add_trigger(&app, "ws-none").is(404);

    let list = |api: &Api, id: &str, query: &str| {
        api.get(&format!("workspaces/{id}/run-triggers?filter[run-trigger][type]={query}"))
    };
    assert_eq!(list(api, &secret, "outbound").is(200).each("workspace-name"), ["app"]);
    let inbound = list(api, &secret, "inbound&include=sourceable").is(200).json();
    assert_eq!(inbound["data"][0]["id"], trigger.id());
    assert_eq!(inbound["included"][0]["attributes"]["name"], "network");
    api.get(&format!("workspaces/{app}/run-triggers")).says("`inbound` or `outbound`");

    let outsider = api.user("outsider", json!({"network": "admin", "app": "admin"}));
    let refusal = outsider.add_trigger(&network, &app).is(422).says("may not read");
    assert!(!refusal.text.contains("secret"));
    outsider.add_trigger(&network, &secret).is(403);
    assert!(list(&outsider, &network, "outbound").is(200).each("workspace-name").is_empty());
    assert!(
        outsider.get("organizations/default/dependencies").is(200).each("source-name").is_empty()
    );
    outsider.delete(&format!("run-triggers/{}", trigger.id())).is(403);

    site.outrider_as(api, "dependency remove app --on network").exits(1).says("no run trigger");
    site.outrider_as(api, "dependency remove app --on secret").succeeds();
    site.outrider_as(api, "dependency list secret").succeeds().says("network");
    assert!(api.audit_trail("").contains(&"admin run-trigger.delete".to_owned()));
    api.delete(&format!("workspaces/{network}")).is(204);
    api.get(&format!("run-triggers/{}", trigger.id())).is(404);
}

#[test]
fn the_bottom_of_a_diamond_is_planned_once_after_both_sides_and_not_below_a_failure() {
    let mut site = Site::without_agents(&[("OUTRIDER_LEASE", "1h")]);
    let [top, left, right, bottom] =
        ["top", "left", "right", "bottom"].map(|it| follower(&site, it));
    for (workspace, source) in [(&left, &top), (&right, &top), (&bottom, &left), (&bottom, &right)]
    {
        site.api.add_trigger(workspace, source).is(201);
    }
    let both_sides = |site: &Site| {
        claim(site, "plan", 2).values().for_each(Agent::finish);
        claim(site, "apply", 2)
    };

    // Outputs that stay as they were start nothing, as the counts of runs show below.
    apply(&site, "top", "first");
    apply(&site, "top", "second");
    let sides = both_sides(&site);
    finish_apply(&sides["left"], "second");
    await_delay(&site.api, "bottom", "has yet to end in right");
    site.restart();
    finish_apply(&sides["right"], "first");
    play(&site, "bottom", "second");
    let counts = |site: &Site| [&left, &right, &bottom].map(|id| site.api.runs(id).len());
    assert_eq!(counts(&site), [2, 2, 2]);
    assert_eq!(
        site.api.run(&site.api.runs(&bottom)[0]).attribute("message"),
        "After a change of left"
    );

    apply(&site, "top", "third");
    let sides = both_sides(&site);
    finish_apply(&sides["left"], "third");
    sides["right"].report("errored", Some("no capacity"), json!({})).is(200);
    await_delay(&site.api, "bottom", "has failed in right");
    assert_eq!(counts(&site), [3, 3, 2]);
    apply(&site, "right", "first");
    play(&site, "bottom", "third");
    assert_eq!(counts(&site), [3, 4, 3]);
}

#[test]
fn a_triggered_plan_waits_for_its_workspace_replaces_the_last_and_applies_no_declined_code() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let [source, app] = ["source", "app"].map(|name| follower(&site, name));
    let empty = api.workspace("empty");
    [&app, &empty].iter().for_each(|id| drop(api.add_trigger(id, &source).is(201)));
    let declined = api.queue(&app, json!({}));
    claim(&site, "plan", 1)["app"].finish();

    apply(&site, "source", "second");
    await_delay(api, "app", "locked");
    await_delay(api, "empty", "no current configuration");
    api.act(&declined, "discard").is(202);
    claim(&site, "plan", 1)["app"].finish();
    let first = api.runs(&app).remove(0);
    api.await_status(&first, "planned_and_saved");
    api.log(&first, "plan").says("an earlier plan of this configuration was not applied");
    assert_eq!(api.lock_reason(&app), None);

    apply(&site, "source", "third");
    api.await_status(&first, "discarded");
    assert_eq!(api.runs(&app).len(), 4);
}
