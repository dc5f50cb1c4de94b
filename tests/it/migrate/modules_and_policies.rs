//! Modules and policy sets, which a plan of the copy then uses.

use std::fs;

use serde_json::json;

use super::{Move, id, ok};
use crate::server::harness::*;
use crate::support::Launch;

const POLICY: &str =
    "package rules\n\ndeny[message] {\n  message := \"the copied rule speaks\"\n}\n";

#[test]
fn a_copy_plans_with_the_old_hosts_modules_and_under_its_policies() {
    let it = Move::new(Site::start);
    let Move { old, front, new } = &it;
    old.scratch.write("module/main.tf", "output \"name\" { value = \"a\" }\n");
    for version in ["1.0.0", "1.1.0", "2.0.0"] {
        ok(old, &format!("module publish net/null {version} module"));
    }
    let host = front.url.trim_start_matches("http://");
    let call = format!(
        "module \"m\" {{\n  source = \"{host}/acme/net/null\"\n  version = \"~> 1.0\"\n}}\n"
    );
    old.scratch.write("app/main.tf", call);
    old.scratch.command("tar").args(["-czf", "app.tar.gz", "-C", "app", "."]).finish().succeeds();
    let (app, spared) = (old.api.workspace("app"), old.api.workspace("spared"));
    let url = old.api.new_configuration(&app).is(201).attribute("upload-url");
    old.api.upload(&url, fs::read(old.scratch.path("app.tar.gz")).unwrap()).is(200);

    // Outrider has no single policies, so the front serves them.
    let policies = json!({"data": [{"type": "policies", "id": "pol-1"}]});
    let single = json!({
        "id": "polset-1",
        "attributes": {"name": "single", "kind": "opa", "global": true, "overridable": false},
        "relationships": {"policies": policies, "workspace-exclusions": workspace_links(&[&spared])},
    });
    let versioned = json!({
        "id": "polset-2",
        "attributes": {"name": "versioned", "kind": "opa", "versioned": true},
        "relationships": {"current-version": {"data": {"id": "polsetver-1"}}, "workspaces": workspace_links(&[&spared])},
    });
    front.can("organizations/acme/policy-sets", json!([single, versioned]));
    let rule =
        json!({"name": "speak", "query": "data.rules.deny", "enforcement-level": "advisory"});
    front.can("policies/pol-1", json!({"id": "pol-1", "attributes": rule}));
    front.script().canned.insert("policies/pol-1/download".to_owned(), POLICY.to_owned());

    let copied = it.run("copy --yes").succeeds().says("publish module net/null 2.0.0");
    copied.says("does not give out the files").says("policy set versioned");
    it.run("prove -w app").succeeds();
    let run = new.api.runs(&id(new, "app")).remove(0);
    new.api.log(&run, "plan").says("acme/net/null 1.1.0");
    ok(new, &format!("policy findings {run}")).says("the copied rule speaks");
    ok(new, "policy list -w spared").says("versioned").never_says("single");

    it.run("cut-over --yes").exits(1).says("it has no policies").says("nothing is cut over");
    assert!(front.script().writes.is_empty());
    ok(new, "policy delete versioned");
    ok(new, "module delete net/null 2.0.0 --force");
    it.run("cut-over --yes").succeeds().says("cut app over, with no state").never_says("publish");
    assert_eq!(front.script().offences, [""; 0]);
}
