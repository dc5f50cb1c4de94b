//! Policy sets: their versions, where they apply, and which agents may plan under them.

use reqwest::Method;
use serde_json::{Value, json};

use super::harness::*;
use crate::support::{Launch, tools};

const SCRIPT: &str = r#"
import sys
from pytfe import TFEClient
from pytfe.models import PolicySetCreateOptions

tfe = TFEClient()
options = PolicySetCreateOptions(name="imported", kind="opa", overridable=False)
created = tfe.policy_sets.create("default", options)
version = tfe.policy_set_versions.create(created.id)
tfe.policy_set_versions.upload(version, sys.argv[1])
assert tfe.policy_set_versions.read(version.id).status == "ready"
assert tfe.policy_sets.read(created.id).current_version.id == version.id
print([(it.name, it.policy_count) for it in tfe.policy_sets.list("default")])
"#;

/// An archive of a set whose one policy is `rule`.
fn archive(rule: &str) -> Vec<u8> {
    let zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut tar = tar::Builder::new(zipped);
    let rego = format!("package p\n{rule}");
    for (name, text) in
        [("policies.hcl", r#"policy "a" { query = "data.p.deny" }"#), ("lib/p.rego", &rego)]
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(0);
        tar.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

#[test]
fn a_set_keeps_its_last_good_version_and_applies_where_it_is_attached() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let mut python = site.scratch.command(tools().join("python/bin/python"));
    python.args(["-c", SCRIPT]).arg(crate::support::repository().join("examples/policies"));
    python.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &api.token);
    python.finish().succeeds().says("[('imported', 5)]");

    let sets = "organizations/default/policy-sets";
    api.create(sets, json!({"name": "s", "kind": "sentinel"})).is(422).says("kind");
    api.create(sets, json!({"name": "imported"})).is(422);
    let set = format!("policy-sets/{}", api.create(sets, json!({"name": "own"})).is(201).id());
    let new_version = || {
        let version = api.post(&format!("{set}/versions"), json!({})).is(201);
        version.json()["data"]["links"]["upload"].clone()
    };
    let [first, second, third] = [(); 3].map(|()| new_version());
    for url in [&second, &second, &first] {
        api.upload(url, archive("deny := []")).is(200);
    }
    api.upload(&second, archive("deny := [1]")).is(409);
    api.upload(&third, "not an archive").is(422);
    api.upload(&third, archive("\ndeny := opa.runtime()"))
        .is(422)
        .says("`opa.runtime` at lib/p.rego:3");
    assert_eq!(api.get(&set).attribute("version"), 2);
    site.outrider_as(api, "policy versions own").succeeds().says("errored").says("opa.runtime");

    let project = api.new_project("core");
    let [inside, exempt] = ["inside", "exempt"].map(|it| api.create_in(&project, it).is(201).id());
    let outside = api.workspace("outside");
    let applying = || {
        let names = |id: &String| api.get(&format!("workspaces/{id}/policy-sets")).each("name");
        Value::from_iter([&inside, &exempt, &outside].map(names))
    };
    for (line, expected) in [
        ("attach own --project core", json!([["own"], ["own"], []])),
        ("attach own exempt --exclude", json!([["own"], [], []])),
        ("update imported --global", json!([["imported", "own"], ["imported"], ["imported"]])),
        ("attach imported --project core --exclude", json!([["own"], [], ["imported"]])),
        ("delete imported", json!([["own"], [], []])),
        ("attach own out*", json!([["own"], [], ["own"]])),
        ("detach own --project core", json!([[], [], ["own"]])),
    ] {
        site.outrider_as(api, &format!("policy {line}")).succeeds();
        assert_eq!(applying(), expected, "{line}");
    }
    site.outrider_as(api, "policy show own").succeeds().says("exempt").says("outside");
    api.delete(&format!("workspaces/{exempt}")).is(204);
    let trail = api.audit_trail("");
    assert!(
        ["create", "upload", "attach", "detach", "delete"]
            .iter()
            .all(|verb| trail.contains(&format!("admin policy-set.{verb}"))),
        "{trail:?}"
    );

    // No agent gets a plan past the policies by saying nothing of them.
    let run = api.queue(&outside, json!({"auto-apply": true}));
    site.pool_agent().poll(0).is(204);
    api.await_status(&run, "errored").says("upgrade the pool's agents");
    let run = api.queue(&outside, json!({"auto-apply": true}));
    let mut agent = Agent::new(&site.address, POOL_TOKEN);
    let offer = json!({"outrider": {"version": 1, "redacts_plans": true, "judges_plans": true}});
    let registered = Reply::to(agent.call(Method::POST, "register").json(&offer));
    agent.id = text(&registered.json()["id"]);
    agent.claim(&run, "plan").finish();
    api.await_status(&run, "errored").says("delivered no findings");

    api.create(sets, json!({"name": "empty", "global": true})).is(201);
    let run = api.queue(&inside, json!({}));
    site.pool_agent().poll(0).is(204);
    api.await_status(&run, "errored").says("has no version yet");
}
