//! Agent pools, with agents that the test plays.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::{eventually, own_loopback_address};

const POOLS: &str = "organizations/default/agent-pools";

fn patch(api: &Api, path: &str, attributes: Value) -> Reply {
    Reply::to(api.request(Method::PATCH, path).json(&document(attributes)))
}

fn delete(api: &Api, path: &str) -> Reply {
    Reply::to(api.request(Method::DELETE, path))
}

fn new_token(api: &Api, pool: &str) -> Reply {
    let description = document(json!({"description": "edge machines"}));
    api.post(&format!("agent-pools/{pool}/authentication-tokens"), description).is(201)
}

fn workspace_in(api: &Api, name: &str, pool: &str) -> String {
    let settings = document(json!({"name": name, "agent-pool-id": pool}));
    api.post("organizations/default/workspaces", settings).is(201).id()
}

#[test]
fn a_pools_token_admits_agents_to_its_jobs_alone_up_to_its_cap_until_it_is_revoked() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let pool = api.post(POOLS, document(json!({"name": "edge", "max-agents": 1}))).is(201).id();
    let path = format!("agent-pools/{pool}");
    let token = new_token(api, &pool);
    let secret = text(&token.attribute("token"));
    let agent = || Agent::new(&site.address, &secret);
    let listed = api.get(&format!("{path}/authentication-tokens")).is(200).says("edge machines");
    assert!(!listed.text.contains(&secret));
    api.with_token(&secret).get(&path).is(401);

    let elsewhere = api.queue(&api.workspace("central"), json!({}));
    agent().registered().poll(0).is(204);
    let own_token = text(&new_token(api, "apool-default").attribute("token"));
    Agent::new(&site.address, &own_token).registered().claim(&elsewhere, "plan");
    let workspaces = ["a", "b"].map(|name| workspace_in(api, name, &pool));
    let [first, second] = workspaces.each_ref().map(|workspace| api.queue(workspace, json!({})));
    site.pool_agent().poll(0).is(204);
    api.log(&first, "plan").says("no agent of the pool `edge` is free");
    let runs = api.get("organizations/default/runs?filter[agent_pool_names]=edge").is(200);
    assert!(runs.text.contains(&first) && !runs.text.contains(&elsewhere));

    let working = agent().registered().claim(&first, "plan");
    let waiting = agent().registered();
    waiting.poll(0).is(204);
    assert_eq!(api.get(&path).attribute("agent-count"), 1);
    patch(api, &path, json!({"max-agents": null})).is(200);
    waiting.claim(&second, "plan").finish();

    let idle = agent().registered();
    delete(api, &format!("authentication-tokens/{}", token.id())).is(204);
    api.act(&second, "apply").is(202);
    agent().register().is(401);
    idle.poll(0).is(401);
    working.heartbeat().is(200);
    working.finish();
    api.await_status(&first, "planned");
    working.poll(0).is(204);

    let workspace = format!("workspaces/{}", workspaces[0]);
    let leave = json!({"agent-pool-id": "apool-default"});
    delete(api, &path).is(422).says("uses this pool");
    patch(api, &workspace, leave.clone()).is(409).says("unfinished runs");
    api.act(&first, "discard").is(202);
    api.act(&second, "cancel").is(202);
    let spare = text(&new_token(api, &pool).attribute("token"));
    for id in &workspaces {
        let moved = patch(api, &format!("workspaces/{id}"), leave.clone()).is(200);
        assert_eq!(moved.attribute("execution-mode"), "remote");
    }
    delete(api, &path).is(204);
    Agent::new(&site.address, &spare).register().is(401);
    api.post(&format!("{path}/authentication-tokens"), document(json!({}))).is(404);
}

#[test]
fn only_operators_set_pools_and_images_and_a_workspace_picks_from_its_pools_list() {
    let nowhere = format!("http://{}:1", own_loopback_address());
    let mut site = Site::without_agents(&[("NOMAD_ADDR", &nowhere)]);
    let api = site.api.clone();
    let settings = json!({"name": "dev", "nomad-namespace": "dev", "images": ["a:1", "b:2"]});
    let created = api.post(POOLS, document(settings)).is(201);
    let shown = ["driver", "nomad-job", "max-agents", "require-identity"];
    let shown = json!(shown.map(|name| created.attribute(name)));
    assert_eq!(shown, json!(["nomad", "outrider-agent", 10, true]));
    let (pool, path) = (created.id(), format!("agent-pools/{}", created.id()));

    for (attributes, refusal) in [
        (json!({}), "a pool's name"),
        (json!({"name": "default"}), "already been taken"),
        (json!({"name": "dev"}), "already been taken"),
        (json!({"name": "x", "nomad-namespace": "dev"}), "the pool dev has that namespace"),
        (json!({"name": "x", "nomad-namespace": "*"}), "`nomad-namespace` has up to"),
        (json!({"name": "x", "nomad-namespace": "x", "nomad-job": ".."}), "`nomad-job`"),
        (json!({"name": "x", "nomad-namespace": "x", "images": ["${NOMAD_TOKEN}"]}), "NAME:TAG"),
        (json!({"name": "x", "images": ["a:1"]}), "only a pool with a `nomad-namespace`"),
        (json!({"name": "x", "nomad-job": "x"}), "need a `nomad-namespace`"),
        (json!({"name": "x", "max-agents": 0}), "from 1 to"),
    ] {
        api.post(POOLS, document(attributes)).is(422).says(refusal);
    }
    patch(&api, "agent-pools/apool-default", json!({"max-agents": 77}))
        .is(422)
        .says("OUTRIDER_MAX_AGENTS");
    delete(&api, "agent-pools/apool-default").is(422);
    assert_eq!(api.get(POOLS).json()["meta"]["pagination"]["total-count"], 2);
    assert_eq!(api.get(&format!("{POOLS}?q=DEV")).json()["data"][0]["id"], pool);

    let (app, hidden) = (workspace_in(&api, "app", &pool), workspace_in(&api, "hidden", &pool));
    let workspace = format!("workspaces/{app}");
    let user = json!({"username": "deployer", "rights": {"app": "admin"}});
    api.post("admin/users", document(user)).is(201);
    let token = api.post("users/deployer/authentication-tokens", document(json!({}))).is(201);
    let deployer = api.with_token(&text(&token.attribute("token")));
    assert!(!deployer.get(&path).is(200).says("b:2").says(&app).text.contains(&hidden));
    patch(&deployer, &path, json!({"images": ["own:1"]})).is(403);
    patch(&deployer, &workspace, json!({"image": "own:1"})).is(422).says("a:1, b:2");
    patch(&deployer, &workspace, json!({"image": "b:2"})).is(200);
    patch(&deployer, &workspace, json!({"agent-pool-id": null})).is(403);
    patch(&api, &workspace, json!({"agent-pool-id": null})).is(422).says("pool default: none");
    patch(&api, &workspace, json!({"agent-pool-id": "apool-0"}))
        .is(422)
        .says("not the id of a pool");

    patch(&api, &path, json!({"organization-scoped": false})).is(422).says("uses this pool");
    let allowed = json!({"allowed-workspaces": {"data": [{"id": app}, {"id": hidden}]}});
    let request = json!({"attributes": {"organization-scoped": false}, "relationships": allowed});
    Reply::to(api.request(Method::PATCH, &path).json(&json!({"data": request}))).is(200);
    let outsider = format!("workspaces/{}", api.workspace("outsider"));
    patch(&api, &outsider, json!({"agent-pool-id": pool})).is(422).says("not open to this");

    // The workspace's runs fail with the reason, and never go to another pool.
    site.set("NOMAD_ADDR", "");
    site.restart();
    let (api, no_nomad) = (&site.api, "this server has no Nomad");
    api.post(POOLS, document(json!({"name": "x", "nomad-namespace": "x"}))).is(422).says(no_nomad);
    let run = api.queue(&app, json!({}));
    site.pool_agent().poll(0).is(204);
    eventually("the run has failed", || (api.status(&run) == "errored").then_some(()));
    api.log(&run, "plan").says(no_nomad);
}

#[test]
fn an_agent_is_given_only_the_phases_that_it_accepts() {
    let site = Site::without_agents(&[]);
    let ask_for = |phases: &str| {
        Reply::to(site.pool_agent().call(Method::GET, "jobs").header("Tfc-Agent-Accept", phases))
    };
    let run = site.api.queue(&site.api.workspace("app"), json!({"auto-apply": true}));
    ask_for("apply").is(204);
    site.pool_agent().claim(&run, "plan").finish();
    ask_for("plan,policy").is(204);
    assert_eq!(ask_for("policy, apply").is(200).json()["data"]["operation"], "apply");
}
