//! States that the server cannot read, and uploads that come too late.

use serde_json::json;

use super::harness::*;
use super::leases::applying;
use crate::support::Launch;

const ENCRYPTED: &str = r#"
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = "a passphrase that is long enough"
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}
variable "word" {}
resource "terraform_data" "a" { input = var.word }
output "word" { value = var.word }
"#;

#[test]
fn an_encrypted_state_is_not_deleted_has_outputs_and_rolls_back() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let path = format!("workspaces/{app}");
    api.update(&path, json!({"execution-mode": "local"})).is(200);
    let project = site.project("tofu", "app", ENCRYPTED);
    let apply = |word| project.run(&["apply", "-auto-approve", "-var", word]).succeeds();
    apply("word=first");
    let first = api.get(&format!("{path}/current-state-version")).id();
    apply("word=second");

    api.post(&format!("{path}/actions/safe-delete"), json!({})).is(409).says("encrypted");
    api.get(&format!("{path}/current-state-version-outputs")).is(422).says("encrypted");
    api.get(&format!("{path}?include=outputs")).is(422).says("encrypted");
    project.run(&["output"]).succeeds().says("second");

    let mut rollback = site.scratch.outrider();
    rollback.args(["state", "rollback", "-w", "app", &first]);
    rollback.env("TFE_ADDRESS", &site.address).env("TFE_TOKEN", &api.token).finish().succeeds();
    project.run(&["output"]).succeeds().says("first");
    apply("word=third");
    api.delete(&path).is(204);
}

#[test]
fn a_state_of_another_format_is_not_taken_for_empty() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let delete = || api.post(&format!("workspaces/{app}/actions/safe-delete"), json!({}));
    let third = json!({"version": 3, "serial": 1, "lineage": "l", "terraform_version": "0.11.14",
        "modules": [{"path": ["root"],
            "outputs": {"word": {"type": "string", "value": "of old"}},
            "resources": {"null_resource.a": {"type": "null_resource", "provider": "provider.null",
                "primary": {"id": "1", "attributes": {"id": "1"}}}}}]});
    let projects = ENGINES.map(|engine| site.project(engine, "app", ""));
    api.write_state(&app, &third.to_string(), false).is(200);

    delete().is(409).says("not version 4");
    api.get(&format!("workspaces/{app}/current-state-version-outputs")).is(422);
    for project in projects {
        project.run(&["output"]).succeeds().says("of old");
    }

    for state in [
        json!({"serial": 2, "lineage": "l", "version": 5, "objects": [{}]}),
        json!({"serial": 3, "lineage": "l"}),
        json!({"serial": 4, "lineage": "l", "version": 4, "resources": {"a": {}}}),
    ] {
        api.write_state(&app, &state.to_string(), false).is(200);
        delete().is(409).says("cannot read the state");
    }
}

#[test]
fn a_lost_apply_whose_state_is_out_of_reach_calls_no_resource_untracked() {
    let site = Site::without_agents(&[]);
    let (api, (app, run, agent)) = (&site.api, applying(&site, "app"));
    agent.log(Some(0), "terraform_data.saved: Creation complete after 0s [id=id-saved]\n").is(200);
    agent.write_state(&state_file("l", 1, &["saved"]), true).is(200);
    site.blob_names().iter().for_each(|name| site.put_object(name, b"damaged"));

    agent.status(json!({"status": "exited"}), 0).is(200);

    let error = api.await_status(&run, "errored").says("cannot read the state");
    assert!(!error.says("terraform_data.saved").text.contains("import or delete"));
    api.locking(&app, "force-unlock").is(200);
    api.post(&format!("workspaces/{app}/actions/safe-delete"), json!({})).is(500);
    api.get(&format!("workspaces/{app}/current-state-version-outputs")).is(500);
}

#[test]
fn a_state_that_was_announced_before_anothers_lock_or_write_is_set_aside() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    let [ann, bob] = ["ann", "bob"].map(|name| api.user(name, json!({"app": "apply"})));
    let announce = |state: &str| {
        let mut attributes = stamp(state);
        attributes["force"] = true.into();
        ann.announce(&app, attributes).is(201).attribute("hosted-state-upload-url")
    };
    let [early, late, own] = ["early", "late", "own"].map(|name| state_file("l", 9, &[name]));
    let [early_url, late_url] = [&early, &late].map(|state| announce(state));

    bob.locking(&app, "lock").is(200);
    ann.upload(&early_url, early.as_str()).is(409).says("bob has locked");
    assert_eq!(api.current_state(&app), None);

    let bobs = state_file("l", 1, &["bobs"]);
    bob.write_state(&app, &bobs, false).is(200);
    bob.locking(&app, "unlock").is(200);
    ann.upload(&late_url, late.as_str()).is(409).says("bob has written");
    assert_eq!(api.current_state(&app).unwrap(), bobs);
    assert_eq!(api.states(&app, "set_aside"), [late, early]);

    // Two pipelines have one token, and the second breaks the lock of the first.
    ann.locking(&app, "lock").is(200);
    let url = announce(&own);
    api.locking(&app, "force-unlock").is(200);
    ann.locking(&app, "lock").is(200);
    ann.upload(&url, own.as_str()).is(409).says("ann has locked");
    ann.upload(&announce(&own), own.as_str()).is(200);
    assert_eq!(api.current_state(&app).unwrap(), own);
}
