//! Every kind of document that the API sends, compared with the files in `snapshots/`.
//!
//! To accept a change that is meant, run these tests with `INSTA_UPDATE=always` and read the diff.

use base64::prelude::*;
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::own_loopback_address;

const WORKSPACES: &str = "organizations/default/workspaces";
const SSH_KEY: &str =
    "-----BEGIN OPENSSH PRIVATE KEY-----\nnot-a-key\n-----END OPENSSH PRIVATE KEY-----\n";

/// A site that starts no drift check by itself, so that only the test changes it.
fn start() -> (Site, Transcript) {
    // A pool may name a namespace only if the server knows a Nomad, which need not answer.
    let nomad = format!("http://{}:1", own_loopback_address());
    let site = Site::without_agents(&[("OUTRIDER_DRIFT_CHECKS", "0"), ("NOMAD_ADDR", &nomad)]);
    let transcript = Transcript::of(&site);
    (site, transcript)
}

/// A request as the stock `terraform` makes it for a `cloud` block.
fn from_cli(api: &Api, path: &str) -> RequestBuilder {
    let request = api.request(Method::GET, path);
    request.header("terraform-version", "1.9.0").header("x-terraform-integration", "cloud")
}

fn related_id(reply: &Reply, relationship: &str) -> String {
    text(&reply.json()["data"]["relationships"][relationship]["data"]["id"])
}

fn counts(additions: u64) -> Value {
    json!({"has_changes": true, "resource_additions": additions, "resource_changes": 2,
        "resource_destructions": 3, "resource_imports": 4})
}

fn state_with_outputs(serial: u64) -> String {
    let mut state: Value = state_file("lineage", serial, &["a"]).parse().unwrap();
    state["outputs"] = json!({
        "word": {"type": "string", "value": "hello"},
        "secret": {"type": "string", "value": "hunter2", "sensitive": true},
        "list": {"type": ["list", "bool"], "value": [true]},
        "map": {"type": ["map", "number"], "value": {"a": 1.5}},
        "large": {"type": "number", "value": 12345678901234567_u64},
    });
    state.sort_all_objects();
    state.to_string()
}

/// Plans and applies a run that writes a state.
fn apply(site: &Site, workspace: &str) -> String {
    let run = site.api.queue(workspace, json!({"auto-apply": true}));
    site.pool_agent().claim(&run, "plan").finish();
    let agent = site.pool_agent().claim(&run, "apply");
    agent.write_state(&state_with_outputs(1), false).is(200);
    agent.finish();
    run
}

#[test]
fn run_triggers() {
    let (site, mut record) = start();
    let [app, net] = ["app", "net"].map(|name| site.api.workspace(name));
    let trigger = site.api.add_trigger(&app, &net).is(201).id();
    record.get(&format!("run-triggers/{trigger}")).is(200);
    record.get("organizations/default/dependencies").is(200);
    record.assert_matches("run_triggers");
}

#[test]
fn discovery_and_organization() {
    let (site, mut record) = start();
    let public = |path: &str| site.api.http.get(format!("{}/{path}", site.address));
    record.send(public("_health_check")).is(200);
    record.send(public(".well-known/terraform.json")).is(200);
    record.get("ping").is(204);
    record.get("organizations").is(200);
    record.get("organizations/default?include=default-project").is(200);
    record.get("organizations/default/entitlement-set").is(200);
    record.get("organizations/default/projects").is(200);

    record.heading("The issuer of identities");
    record.send(public(".well-known/openid-configuration")).is(200);
    let keys = record.send(public(".well-known/jwks")).is(200).json();
    for key in keys["keys"].as_array().unwrap() {
        record.hide(&text(&key["kid"]), "key id");
        record.hide(&text(&key["n"]), "modulus");
    }
    record.get("admin/oidc-settings/keys").is(200);
    record.post("admin/oidc-settings/actions/rotate-key", json!({})).is(204);
    for key in record.get("admin/oidc-settings/keys").is(200).json()["data"].as_array().unwrap() {
        record.hide(&text(&key["id"]), "newer key id");
    }
    record.assert_matches("discovery");
}

#[test]
fn workspaces() {
    let (site, mut record) = start();
    let api = &site.api;
    record.heading("With the defaults");
    let plain = record.create(WORKSPACES, json!({"name": "plain"})).is(201).id();
    record.heading("Locked by a person");
    record.post(&format!("workspaces/{plain}/actions/lock"), json!({"reason": "a move"})).is(200);

    record.heading("With every setting, a pool and a key");
    let pool = json!({"name": "edge", "images": ["example/agent:1"], "nomad-namespace": "edge"});
    let pool = api.create("organizations/default/agent-pools", pool).is(201).id();
    let key = json!({"name": "modules", "value": SSH_KEY});
    let key = api.create("organizations/default/ssh-keys", key).is(201).id();
    let settings = json!({
        "name": "full", "description": "All set", "engine": "tofu", "terraform-version": "~> 1.9",
        "working-directory": "envs/prod", "execution-mode": "agent", "agent-pool-id": pool,
        "image": "example/agent:1", "timeout": "90m", "auto-apply": true, "json-plan": false,
        "allow-destroy-plan": false, "auto-apply-run-trigger": true, "queue-all-runs": true,
        "file-triggers-enabled": false, "speculative-enabled": false, "own-backend": true,
        "source-name": "a script", "source-url": "https://example.com/script",
        "structured-run-output-enabled": false, "global-remote-state": true,
        "assessments-enabled": true, "assessment-interval": "6h", "tag-names": ["prod", "eu"],
    });
    let full = format!("workspaces/{}", api.create(WORKSPACES, settings).is(201).id());
    record.patch(&format!("{full}/relationships/ssh-key"), document(json!({"id": key}))).is(200);
    record.heading("As a stock CLI sees it");
    record.send(from_cli(api, &format!("{WORKSPACES}/full"))).is(200);

    record.heading("Tags");
    record.get(&format!("{full}/relationships/tags")).is(200);
    let binding = json!({"type": "tag-bindings", "attributes": {"key": "team", "value": "net"}});
    record.patch(&format!("{full}/tag-bindings"), json!({"data": [binding]})).is(200);
    record.get(&format!("{full}/tag-bindings")).is(200);
    record.get(&format!("{full}/effective-tag-bindings")).is(200);

    record.heading("The middle page of three, for a user who may plan");
    api.create(WORKSPACES, json!({"name": "local", "execution-mode": "local"})).is(201);
    record.api = api.user("planner", json!({"*": "plan"}));
    record.get(&format!("{WORKSPACES}?page[size]=1&page[number]=2")).is(200);
    record.heading("An empty list");
    record.get(&format!("{WORKSPACES}?search[name]=nothing")).is(200);

    record.heading("A consumer of its state, for a user who may read it and for one who may not");
    api.share_state(&plain, &api.workspace("local"));
    let consumers = format!("workspaces/{plain}/relationships/remote-state-consumers");
    record.get(&consumers).is(200);
    record.api = api.user("owner", json!({"plain": "admin"}));
    record.get(&consumers).is(200);
    record.assert_matches("workspaces");
}

#[test]
fn runs() {
    let (site, mut record) = start();
    let (api, app) = (&site.api, site.api.workspace("app"));
    record.heading("A configuration version, before and after its upload");
    let path = format!("workspaces/{app}/configuration-versions");
    let created = record.create(&path, json!({"auto-queue-runs": false})).is(201);
    api.upload(&created.attribute("upload-url"), "the archive").is(200);
    record.get(&format!("configuration-versions/{}", created.id())).is(200);
    record.create(&path, json!({"speculative": true})).is(201);

    record.heading("Queued");
    let created = record.post("runs", api.run_request(&app, b"", json!({"message": "first"})));
    let (run, apply) = (created.id(), format!("applies/{}", related_id(&created, "apply")));
    let plan = format!("plans/{}", related_id(&created.is(201), "plan"));
    record.get(&plan).is(200);
    record.get(&apply).is(200);
    record.get(&format!("runs/{run}/run-events")).is(200);
    record.get(&format!("runs/{run}/plan/json-output")).is(204);

    record.heading("Pending behind the first, as a stock CLI sees it");
    let options = json!({"is-destroy": true, "refresh": false, "target-addrs": ["a.b"],
        "json-plan": false, "auto-apply": true});
    let second = api.queue(&app, options);
    record.send(from_cli(api, &format!("runs/{second}"))).is(200);
    record.post(&format!("runs/{second}/actions/cancel"), json!({})).is(202);

    record.heading("Planned, for an operator and in the queue of a user who may read");
    let agent = site.pool_agent().claim(&run, "plan");
    api.upload(&agent.job["filesystem_url"], "the snapshot").is(200);
    agent.report("finished", None, counts(1)).is(200);
    record.get(&format!("runs/{run}")).is(200);
    record.get(&format!("runs/{run}/plan")).is(200);
    let reader = api.user("reader", json!({"app": "read"}));
    record.send(reader.request(Method::GET, "organizations/default/runs/queue")).is(200);

    record.heading("Applied, and canceled");
    api.act(&run, "apply").is(202);
    site.pool_agent().claim(&run, "apply").report("finished", None, counts(5)).is(200);
    record.get(&apply).is(200);
    record.get(&format!("workspaces/{app}/runs")).is(200);

    record.heading("A speculative plan that has failed");
    let options = json!({"plan-only": true, "replace-addrs": ["a.b"], "exclude-addrs": ["c.d"],
        "allow-config-generation": true});
    let failed = api.queue(&app, options);
    site.pool_agent().claim(&failed, "plan").report("errored", Some("a cause"), json!({})).is(200);
    record.get(&format!("runs/{failed}?include=plan,apply")).is(200);

    record.heading("A saved plan");
    let saved = api.queue(&app, json!({"save-plan": true, "refresh-only": true}));
    site.pool_agent().claim(&saved, "plan").finish();
    record.get("organizations/default/runs?page[size]=1").is(200);
    record.assert_matches("runs");
}

#[test]
fn states_and_outputs() {
    let (site, mut record) = start();
    let (api, app) = (&site.api, site.api.workspace("app"));
    let versions = format!("workspaces/{app}/state-versions");
    let outputs = format!("workspaces/{app}/current-state-version-outputs");
    record.heading("Without a state");
    record.get(&outputs).is(200);

    record.heading("Written by a run");
    apply(&site, &app);
    let first = record.get(&format!("workspaces/{app}/current-state-version")).is(200).id();
    let listed = record.get(&outputs).is(200).json();
    let mut listed = listed["data"].as_array().unwrap().iter();
    let secret = listed.find(|output| output["attributes"]["name"] == "secret").unwrap();
    record.get(&format!("state-version-outputs/{}", text(&secret["id"]))).is(200);

    record.heading("Announced by a person, then uploaded");
    let state = state_with_outputs(2);
    let announced = record.create(&versions, stamp(&state)).is(201);
    record.get(&format!("state-versions/{}", announced.id())).is(200);
    api.upload(&announced.attribute("hosted-state-upload-url"), state).is(200);
    let filter = "filter[organization][name]=default&filter[workspace][name]=app";
    record.get(&format!("state-versions?{filter}")).is(200);

    let inline = |state: String| {
        let mut attributes = stamp(&state);
        attributes["state"] = BASE64_STANDARD.encode(state).into();
        attributes
    };
    record.heading("Set aside");
    record.create(&versions, inline(state_with_outputs(0))).is(409);
    record.get(&format!("{versions}?filter[status]=set_aside")).is(200);
    record.heading("Rolled back");
    let target = json!({"rollback-state-version": {"data": {"id": first}}});
    record.patch(&versions, json!({"data": {"relationships": target}})).is(201);

    record.heading("Sent inline, and encrypted");
    let encrypted = r#"{"serial":9,"lineage":"lineage","encrypted_data":"AAAA"}"#;
    record.create(&versions, inline(encrypted.to_owned())).is(201);
    record.get(&outputs).is(422);
    record.heading("The same outputs, as a stock CLI sees them");
    record.send(from_cli(api, &outputs)).is(200);
    record.assert_matches("states");
}

#[test]
fn included_resources() {
    let (site, mut record) = start();
    let (api, app) = (&site.api, site.api.workspace("app"));
    let all = "current-run,current-configuration-version,current-state-version,outputs,\
               effective-tag-bindings,locked-by,organization,project,readme";
    record.heading("Of a new workspace");
    record.get(&format!("workspaces/{app}?include={all}")).is(200);

    record.heading("Of one that has been applied, tagged and locked");
    let run = apply(&site, &app);
    let binding = json!({"data": [{"attributes": {"key": "team", "value": "net"}}]});
    Reply::to(api.request(Method::PATCH, &format!("workspaces/{app}/tag-bindings")).json(&binding))
        .is(200);
    api.locking(&app, "lock").is(200);
    record.get(&format!("{WORKSPACES}?include={all}")).is(200);
    api.locking(&app, "unlock").is(200);

    record.heading("Of a run and of a state version");
    record.get(&format!("runs/{run}?include=created_by,configuration_version.run")).is(200);
    record
        .get(&format!("workspaces/{app}/current-state-version?include=outputs,created-by"))
        .is(200);

    record.heading("Of a workspace that a run holds, as a stock CLI sees it");
    let holder = api.queue(&app, json!({}));
    site.pool_agent().claim(&holder, "plan");
    record.send(from_cli(api, &format!("runs/{holder}?include=workspace.locked-by"))).is(200);
    record.assert_matches("includes");
}

#[test]
fn modules() {
    let (site, mut record) = start();
    let all = "organizations/default/registry-modules";
    let net = format!("{all}/private/default/net/aws");
    site.scratch.write("net/main.tf", "variable \"size\" { default = 1 }");
    record.create(all, json!({"name": "net", "provider": "aws"})).is(201);
    site.outrider_as(&site.api, "module publish net/aws 1.0.0 net").succeeds();
    record.create(&format!("{net}/versions"), json!({"version": "1.1.0"})).is(201);
    record.get(all).is(200);
    record.get(&format!("{net}/version?module_version=1.0.0")).is(200);
    record.get("organizations/default/registry-aliases").is(200);
    record.assert_matches("modules");
}

#[test]
fn variables_and_keys() {
    let (site, mut record) = start();
    let app = site.api.workspace("app");
    let vars = format!("workspaces/{app}/vars");
    let size = json!({"key": "size", "value": "[1]", "hcl": true, "description": "How many"});
    let size = record.create(&vars, size).is(201).id();
    record.patch(&format!("{vars}/{size}"), document(json!({"value": "[2]"}))).is(200);
    let secret = json!({"key": "TOKEN", "value": "hunter2", "category": "env", "sensitive": true});
    record.create(&vars, secret).is(201);
    let role = json!({"key": "ROLE", "value": "writer", "category": "env", "apply-only": true});
    record.create(&vars, role).is(201);
    record.heading("For a user who may only read");
    let reader = site.api.user("reader", json!({"app": "read"}));
    record.send(reader.request(Method::GET, &vars)).is(200);

    record.heading("Sets");
    let sets = "organizations/default/varsets";
    let set = json!({"data": {
        "attributes": {"name": "shared", "description": "For all", "priority": true},
        "relationships": {"workspaces": workspace_links(&[&app])},
    }});
    let set = format!("varsets/{}", record.post(sets, set).is(201).id());
    record.create(sets, json!({"name": "everywhere", "global": true})).is(201);
    let region = json!({"key": "region", "value": "north"});
    record.create(&format!("{set}/relationships/vars"), region).is(201);
    record.get(&format!("{set}?include=vars,workspaces")).is(200);
    record.get(sets).is(200);
    record.get(&format!("workspaces/{app}/varsets")).is(200);
    record.get(&format!("workspaces/{app}/all-vars")).is(200);

    record.heading("SSH keys");
    let keys = "organizations/default/ssh-keys";
    let key = record.create(keys, json!({"name": "modules", "value": SSH_KEY})).is(201).id();
    record.get(&format!("ssh-keys/{key}")).is(200);
    record.get(keys).is(200);
    record.assert_matches("variables");
}

#[test]
fn users_tokens_and_pools() {
    let (site, mut record) = start();
    let [app, other] = ["app", "other"].map(|name| site.api.workspace(name));
    record.get("account/details").is(200);
    let user = json!({"username": "ci", "rights": {"app": "apply", "team-*": "read"}});
    record.create("admin/users", user).is(201);

    record.heading("A user's token");
    let limited = json!({"description": "nightly", "expired-at": "2999-01-01T00:00:00Z",
        "rights": {"app": "plan"}});
    let token = record.create("users/ci/authentication-tokens", limited).is(201);
    record.hide(&text(&token.attribute("token")), "user's token");
    record.get(&format!("authentication-tokens/{}", token.id())).is(200);
    record.get("users/ci/authentication-tokens").is(200);
    record.post("admin/users/ci/actions/suspend", json!({})).is(200);
    record.get("admin/users").is(200);

    record.heading("Pools");
    let pools = "organizations/default/agent-pools";
    let pool = json!({"data": {
        "attributes": {"name": "edge", "organization-scoped": false, "nomad-namespace": "edge",
            "nomad-job": "runner", "max-agents": 3, "images": ["example/agent:1"]},
        "relationships": {"allowed-workspaces": workspace_links(&[&app]),
            "excluded-workspaces": workspace_links(&[&other])},
    }});
    let pool = record.post(pools, pool).is(201).id();
    site.api.update(&format!("workspaces/{app}"), json!({"agent-pool-id": pool})).is(200);
    site.pool_agent().claim(&site.api.queue(&other, json!({})), "plan");
    record.get(pools).is(200);
    record.get(&format!("agent-pools/{pool}?include=workspaces")).is(200);

    record.heading("A pool's token");
    let pool = site.api.create(pools, json!({"name": "by-hand"})).is(201).id();
    let tokens = format!("agent-pools/{pool}/authentication-tokens");
    let token = record.create(&tokens, json!({})).is(201);
    record.hide(&text(&token.attribute("token")), "pool's token");
    record.get(&tokens).is(200);
    record.assert_matches("access");
}

#[test]
fn webhooks_and_assessments() {
    let ((site, mut record), receiver) = (start(), Receiver::start());
    let (api, app) = (&site.api, site.api.workspace("app"));
    record.hide(&receiver.url, "receiver");
    let webhooks = format!("workspaces/{app}/notification-configurations");
    record.heading("A webhook whose key the server makes");
    let created =
        record.create(&webhooks, json!({"name": "off", "url": receiver.url, "enabled": false}));
    record.hide(&text(&created.is(201).attribute("token")), "signing key");

    record.heading("One that has been verified");
    let triggers = ["run:completed", "assessment:drifted", "assessment:failed"];
    let webhook = receiver.subscribe(api, &app, json!({"triggers": triggers})).is(201).id();
    record.add("The message `verification`", &receiver.next("verification"));
    record
        .post(&format!("notification-configurations/{webhook}/actions/verify"), json!({}))
        .is(200);
    receiver.next("verification");
    record.get(&webhooks).is(200);
    apply(&site, &app);
    record.add("The message `run:completed`", &receiver.next("run:completed"));

    record.heading("A drift check that finds changes");
    let assess = format!("workspaces/{app}/actions/assess");
    let check = record.post(&assess, json!({})).is(201).id();
    site.pool_agent().claim(&check, "plan").report("finished", None, counts(1)).is(200);
    record.add("The message `assessment:drifted`", &receiver.next("assessment:drifted"));
    record.get(&format!("workspaces/{app}/current-assessment-result")).is(200);

    record.heading("One that fails");
    let check = api.post(&assess, json!({})).is(201).id();
    site.pool_agent().claim(&check, "plan").report("errored", Some("a cause"), json!({})).is(200);
    record.add("The message `assessment:failed`", &receiver.next("assessment:failed"));
    let workspace = record.get(&format!("workspaces/{app}")).is(200);
    let result = related_id(&workspace, "current-assessment-result");
    record.get(&format!("assessment-results/{result}")).is(200);
    record.assert_matches("webhooks");
}

#[test]
fn audit_trail() {
    let (site, mut record) = start();
    let (api, app) = (&site.api, site.api.workspace("app"));
    api.update(&format!("workspaces/{app}"), json!({"description": "Changed"})).is(200);
    let secret = json!({"key": "password", "value": "hunter2", "sensitive": true});
    api.create(&format!("workspaces/{app}/vars"), secret).is(201);
    api.user("ci", json!({"app": "apply"})).locking(&app, "lock").is(200);
    api.locking(&app, "force-unlock").is(200);
    apply(&site, &app);
    api.current_state(&app).unwrap();
    record.get("organization/audit-trail").is(200);
    record.assert_matches("audit_trail");
}

#[test]
fn agent_protocol() {
    let (site, mut record) = start();
    let (api, app) = (&site.api, site.api.workspace("app"));
    let vars = format!("workspaces/{app}/vars");
    api.create(&vars, json!({"key": "size", "value": "2"})).is(201);
    let secret = json!({"key": "TOKEN", "value": "hunter2", "category": "env", "sensitive": true});
    api.create(&vars, secret).is(201);
    api.queue(&app, json!({"auto-apply": true, "target-addrs": ["a.b"]}));

    for phase in ["The plan", "The apply"] {
        record.heading(phase);
        let mut agent = Agent::new(&site.address, POOL_TOKEN);
        let offer = json!({"name": "test", "outrider": {"version": 1, "redacts_plans": true}});
        let registered = record.send(agent.call(Method::POST, "register").json(&offer)).is(200);
        agent.id = text(&registered.json()["id"]);
        let job = record.send(agent.call(Method::GET, "jobs").header("Outrider-Wait", 20));
        agent.job = job.is(200).json()["data"].clone();
        record.send(agent.call(Method::PUT, "status").json(&json!({"status": "busy"}))).is(200);
        agent.finish();
    }

    record.heading("An agent that knows only the base protocol");
    let agent = Agent::base(&site.address, POOL_TOKEN);
    record.send(agent.call(Method::POST, "register").json(&json!({"name": "test"}))).is(200);
    record.assert_matches("agent_protocol");
}

#[test]
fn network_rules() {
    let (site, mut record) = start();
    let (app, project) = (site.api.workspace("app"), site.api.new_project("shop"));
    let rules =
        json!({"plan": {"mode": "enforce", "allow": ["@AWS", "Db.Example.:5432", "fd00::/8"]}});
    record.get(&format!("projects/{project}/network-rules")).is(200);
    for owner in ["agent-pools/apool-default".to_owned(), format!("workspaces/{app}")] {
        let request = site.api.request(Method::PATCH, &format!("{owner}/network-rules"));
        record.send(request.json(&document(rules.clone()))).is(200);
    }
    record.assert_matches("network_rules");
}

#[test]
fn errors() {
    let (site, mut record) = start();
    let (api, app) = (&site.api, site.api.workspace("app"));
    record.get(&format!("{WORKSPACES}?sort=colour")).is(400);
    record.get(&format!("{WORKSPACES}?filter[colour]=red")).is(400);
    record.get(&format!("workspaces/{app}?include=colour")).is(400);
    record.send(api.http.get(format!("{}/api/v2/account/details", site.address))).is(401);
    record.get(&format!("{WORKSPACES}/missing")).is(404);
    record.get("runs/run-missing").is(404);
    record.get("no-such-route").is(404);
    record.create(WORKSPACES, json!({"name": "app"})).is(422);
    record.create(WORKSPACES, json!({"name": "new", "colour": "red"})).is(422);
    api.locking(&app, "lock").is(200);
    record.post(&format!("workspaces/{app}/actions/lock"), json!({})).is(409);
    record.send(api.http.get(format!("{}/signed/state/sv-a.1.00", site.address))).is(403);

    record.heading("For a user who may only read `app`");
    api.workspace("other");
    record.api = api.user("reader", json!({"app": "read"}));
    record.post(&format!("workspaces/{app}/actions/lock"), json!({})).is(403);
    record.get(&format!("{WORKSPACES}/other")).is(403);
    record.get("admin/users").is(403);
    record.assert_matches("errors");
}
