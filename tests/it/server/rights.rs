//! What a right allows beyond its routes, and the audit trail of it.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::harness::*;

#[test]
fn who_may_plan_gets_nothing_applied_without_someone_who_may_apply() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    api.update(&format!("workspaces/{app}"), json!({"auto-apply": true})).is(200);
    let planner = api.user("planner", json!({"app": "plan"}));
    let deployer = api.user("deployer", json!({"app": "apply"}));

    let insisting = planner.run_request(&app, b"", json!({"auto-apply": true}));
    planner.post("runs", insisting).is(403).says("needs the right `apply` on the workspace app");
    let of_current = json!({"data": {"relationships": {"workspace": {"data": {"id": app}}}}});
    deployer.post("runs", of_current.clone()).is(422).says("no current configuration");
    api.user("reader", json!({"app": "read"})).post("runs", of_current.clone()).is(403);

    let speculative = json!({"speculative": true});
    let upload = planner.create(&format!("workspaces/{app}/configuration-versions"), speculative);
    api.upload(&upload.attribute("upload-url"), "code").is(200);
    let mut request = of_current.clone();
    request["data"]["attributes"] = json!({"auto-apply": true, "plan-only": false});
    request["data"]["relationships"]["configuration-version"] =
        json!({"data": {"id": upload.id()}});
    for run in [api.runs(&app).remove(0), api.post("runs", request).is(201).id()] {
        let agent = site.pool_agent().claim(&run, "plan");
        assert!(agent.job["filesystem_url"].is_null());
        agent.finish();
        api.act(&run, "apply").is(409).says("planned_and_finished");
    }

    let run = planner.queue(&app, json!({}));
    let agent = site.pool_agent().claim(&run, "plan");
    agent.finish();
    api.download(&agent.job["filesystem_url"]).is(409);
    assert_eq!(planner.run(&run).attribute("permissions")["can-apply"], false);
    api.user("colleague", json!({"app": "plan"})).act(&run, "discard").is(403);
    deployer.post(&format!("runs/{run}/actions/apply"), json!({"comment": "reviewed"})).is(202);
    planner.act(&run, "cancel").is(403);
    site.pool_agent().claim(&run, "apply").finish();

    let again = deployer.post("runs", of_current).is(201);
    assert_eq!(again.attribute("auto-apply"), true);
    assert_eq!(
        api.audit_trail("filter[workspace]=app&filter[user]=deployer"),
        ["deployer run.apply", "deployer run.create"]
    );
    api.get("organization/audit-trail").says("reviewed");
}

#[test]
fn a_user_sees_and_makes_only_what_their_rights_cover() {
    let site = Site::without_agents(&[]);
    let (api, prod) = (&site.api, site.api.workspace("prod"));
    api.queue(&prod, json!({}));
    let developer = api.user("developer", json!({"dev-*": "admin"}));
    let workspaces = "organizations/default/workspaces";

    let own = developer.create(workspaces, json!({"name": "dev-a"})).is(201).id();
    developer.create(workspaces, json!({"name": "prod-b"})).is(403);
    assert_eq!(developer.get(workspaces).each("name"), ["dev-a"]);
    assert!(developer.get("organizations/default/runs").each("status").is_empty());
    for name in ["prod", "unused"] {
        developer.get(&format!("{workspaces}/{name}")).is(403).says("an operator can grant it");
    }
    developer.update(&format!("workspaces/{own}"), json!({"agent-pool-id": "apool-x"})).is(403);

    api.update("admin/users/developer", json!({"rights": {"dev-*": "apply"}})).is(200);
    developer.delete(&format!("workspaces/{own}")).is(403);
    developer.locking(&own, "lock").is(200);
    api.locking(&own, "unlock").is(409).says("by developer");
    api.announce(&own, stamp(&state_file("l", 1, &[]))).is(409);
    developer.write_state(&own, &state_file("l", 1, &[]), false).is(200);
    developer.current_state(&own);
    api.locking(&own, "force-unlock").is(200);

    assert_eq!(
        api.audit_trail("filter[workspace]=dev-a"),
        [
            "developer workspace.create",
            "developer workspace.lock",
            "developer state-version.create",
            "developer state-version.read",
            "admin workspace.force-unlock",
        ]
    );
    let later = format!("since={}", Timestamp::now());
    assert!(api.audit_trail(&later).is_empty());
}

#[test]
fn no_token_makes_a_wider_or_a_longer_one() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let lasting = api.user("ci@example.test", json!({"*": "apply"}));
    let path = "users/ci@example.test/authentication-tokens";
    let expiry = Timestamp::now() + SignedDuration::from_hours(1);
    let (_, brief) = lasting.token_for("ci@example.test", json!({"expired-at": expiry}));
    assert_eq!(brief.create(path, json!({})).is(201).attribute("expired-at"), json!(expiry));
    let (id, limited) = lasting.token_for("ci@example.test", json!({"rights": {"a": "read"}}));
    limited.create(path, json!({})).is(403);
    lasting.create(path, json!({"expired-at": "2001-01-01T00:00:00Z"})).is(422).says("in the past");
    lasting.create(path, json!({"rights": {"a*b": "read"}})).is(422).says("may end in `*`");

    assert!(lasting.get(path).each("token").iter().all(|token| token.is_null()));
    assert!(!site.stored_bytes().contains(&lasting.token));
    lasting.delete(&format!("authentication-tokens/{id}")).is(204);
    limited.get("ping").is(401).says("revoked");

    for name in ["", "a b", "user-1", "(server)", "admin"] {
        api.create("admin/users", json!({"username": name})).is(422);
    }
    api.delete("admin/users/admin").is(422).says("always a way in");
    api.post("admin/users/admin/actions/revoke_admin", json!({})).is(422);
    assert_eq!(api.get("admin/users?q=CI").each("username"), ["ci@example.test"]);
    assert!(api.get("admin/users?q=%25").each("username").is_empty());
}

#[test]
fn an_upload_queues_no_run_once_its_token_is_revoked() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let (id, planner) = api.user("planner", json!({"app": "plan"})).token_for("planner", json!({}));
    let upload = planner.create(&format!("workspaces/{app}/configuration-versions"), json!({}));
    api.delete(&format!("authentication-tokens/{id}")).is(204);

    api.upload(&upload.attribute("upload-url"), "code").is(401).says("revoked");
    assert!(api.runs(&app).is_empty());
}
