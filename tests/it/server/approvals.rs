//! Approvals, and the gate that every way to an apply has to pass.

use serde_json::{Value, json};

use super::harness::*;
use crate::support::eventually;

/// A member of `team` who may read every workspace, and more if `right` says so.
fn member(api: &Api, team: &str, name: &str, right: &str) -> Api {
    let user = api.user(name, json!({"*": right}));
    api.join(team, name);
    user
}

/// Queues a run, and plays the agent of its plan.
fn planned(site: &Site, api: &Api, workspace: &str, attributes: Value) -> String {
    let run = api.queue(workspace, attributes);
    site.pool_agent().claim(&run, "plan").finish();
    run
}

#[test]
fn the_waiting_cli_says_whom_it_waits_for_and_carries_on_once_they_have_approved() {
    let site = Site::start(&[]);
    let api = &site.api;
    let security = api.team("security");
    let [dana, kim] = ["dana", "kim"].map(|name| member(api, &security, name, "read"));
    for engine in ENGINES {
        let resource =
            |id| format!(r#"resource "terraform_data" "a" {{ triggers_replace = {id} }}"#);
        let project = site.project(engine, engine, &resource(1));
        let require =
            format!("approval require -w {engine} --team Security --count 2 --when destroy");
        site.outrider_as(api, &require).succeeds().says("security");
        project.run(&["apply", "-auto-approve"]).succeeds().never_says("approval");

        project.write("main.tf", &resource(2));
        let mut cli = project.start(&["apply", "-auto-approve"]);
        cli.wait_for("needs 2 approvals from the team security (it may destroy or replace");
        let run = api.runs(&api.workspace(engine)).remove(0);
        site.outrider_as(&dana, &format!("runs approve {run}")).succeeds().says("1 more approval");
        cli.wait_for("needs 1 more approval from the team security");
        assert_eq!(api.status(&run), "confirmed");

        let (visitor, page) = (
            Visitor::signed_in(&site.address, &kim.token),
            format!("app/default/{engine}/runs/{run}"),
        );
        visitor.post(&format!("{page}/approve"), &[("comment", "<b>fine</b>")]).is(303);
        cli.wait().succeeds().says("Apply complete! Resources: 1 added, 0 changed, 1 destroyed");
        visitor.get(&page).says("2 of 2").says("Approved by kim").says("&lt;b&gt;fine");

        let mut cli = project.start(&["destroy"]);
        cli.wait_for("Enter a value");
        cli.type_line("yes");
        cli.wait_for("needs 2 approvals");
        api.act(&api.runs(&api.workspace(engine))[0], "discard").is(202);
        cli.wait().exits(1).says("The run was discarded");
        assert_eq!(project.resources(), ["terraform_data.a"]);
    }
}

#[test]
fn no_way_to_an_apply_passes_by_the_rules_of_workspace_and_project() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let (ops, security) = (api.team("ops"), api.team("security"));
    let [author, colleague] = ["author", "colleague"].map(|it| member(api, &ops, it, "admin"));
    let guard = member(api, &security, "guard", "read");
    let receiver = Receiver::start();
    let rule = json!({"teams": ["security"]});
    author.create("projects/prj-default/approval-rules", rule.clone()).is(403);
    let rule = api.create("projects/prj-default/approval-rules", rule).is(201).id();
    author.delete(&format!("approval-rules/{rule}")).is(403);

    let ways = [json!({"auto-apply": true}), json!({"save-plan": true}), json!({})];
    for (index, way) in ways.into_iter().enumerate() {
        let workspace = api.workspace(&format!("w{index}"));
        let rules = format!("workspaces/{workspace}/approval-rules");
        author.create(&rules, json!({"teams": ["ops"]})).is(201);
        assert_eq!(guard.get(&rules).each("count"), [1, 1]);
        if index == 0 {
            receiver
                .subscribe(api, &workspace, json!({"triggers": ["run:needs_attention"]}))
                .is(201);
            receiver.next("verification");
        }
        let run = planned(&site, &author, &workspace, way);
        api.log(&run, "plan").says("Before it is applied, this plan needs 1 approval");
        if index == 0 {
            let told = receiver.next("run:needs_attention");
            assert_eq!(told["notifications"][0]["message"], "Run Needs Approval");
        } else {
            api.act(&run, "apply").is(202);
        }
        author.act(&run, "approve").is(403).says("someone else has to approve it");
        api.act(&run, "approve").is(403).says("admin is not a member");
        api.team_token(&ops).act(&run, "approve").is(403);
        let limited = api.token_for("guard", json!({"rights": {"*": "read"}})).1;
        limited.act(&run, "approve").is(403).says("not limited");
        colleague.act(&run, "approve").is(202);
        colleague.act(&run, "approve").is(202);
        api.run(&run).says("needs 1 approval from the team security");
        assert_eq!(api.status(&run), "confirmed");
        site.pool_agent().poll(0).is(204);

        guard.act(&run, "approve").is(202);
        site.pool_agent().claim(&run, "apply").finish();
        let trail = api.audit_trail(&format!("filter[workspace]=w{index}"));
        assert_eq!(trail[trail.len() - 2..], ["colleague run.approve", "guard run.approve"]);
    }
}

#[test]
fn an_approval_is_for_one_plan_and_counts_only_while_its_giver_may_give_it() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let ops = api.team("ops");
    let [dana, kim] = ["dana", "kim"].map(|name| member(api, &ops, name, "apply"));
    let saved = || planned(&site, api, &app, json!({"save-plan": true}));

    // A rule covers the plans that were made before it.
    let (first, second) = (saved(), saved());
    let rules = format!("workspaces/{app}/approval-rules");
    api.create(&rules, json!({"teams": ["nobody"]})).is(422).says("no team is named");
    api.create(&rules, json!({"teams": ["ops"], "count": 0})).is(422).says("from 1 to 10");
    let rule = api.create(&rules, json!({"teams": ["ops"]})).is(201).id();
    dana.act(&first, "approve").is(202);
    site.outrider_as(api, "team remove ops dana").succeeds();
    for run in [&first, &second] {
        api.act(run, "apply").is(202);
        assert_eq!(api.status(run), "confirmed");
    }
    assert_eq!(api.lock_reason(&app), None);

    kim.act(&first, "approve").is(202);
    let agent = site.pool_agent().claim(&first, "apply");
    agent.write_state(&state_file("l", 1, &["a"]), false).is(200);
    agent.finish();
    api.await_status(&second, "errored").says("the plan is stale");
    kim.act(&second, "approve").is(409);

    // Whoever uploads the code is an author, whoever queues it.
    let request = kim.run_request(&app, b"the archive", json!({"auto-apply": true}));
    let third = api.post("runs", request).is(201).id();
    site.pool_agent().claim(&third, "plan").finish();
    kim.act(&third, "approve").is(403).says("uploaded its code");
    site.outrider_as(api, &format!("approval remove {rule}")).succeeds();
    assert_eq!(api.status(&third), "apply_queued");
}

#[test]
fn a_plan_whose_changes_never_arrive_counts_as_destroying_and_expires_unapproved() {
    let site = Site::without_agents(&[("OUTRIDER_CONFIRM_TIMEOUT", "3s")]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    api.team("ops");
    site.outrider_as(api, "approval require -w app --team ops --when destroy").succeeds();
    site.outrider_as(api, "approval list -w app").succeeds().says("destroy");
    let run = api.queue(&app, json!({"auto-apply": true}));
    let agent = site.pool_agent().claim(&run, "plan");
    agent.finish();
    agent.status(json!({"status": "exited"}), 0);
    eventually("the log names the team", || {
        api.log(&run, "apply").text.contains("1 approval from the team ops").then_some(())
    });
    api.await_status(&run, "canceled").says("it was not approved within 3s");
    assert_eq!(api.lock_reason(&app), None);
}
