//! What someone sees who has the database and the blobs, but not the password.

use serde_json::json;

use super::harness::*;
use crate::support::{ENCRYPTION_PASSWORD, Launch};

#[test]
fn nothing_secret_is_stored_in_the_clear_and_only_the_password_opens_it() {
    let mut site = Site::without_agents(&[]);
    let (api, workspace) = (site.api.clone(), site.api.workspace("plain-name"));
    let variable = json!({"key": "b", "value": "tell-tale", "category": "env", "sensitive": true});
    api.post(&format!("workspaces/{workspace}/vars"), document(variable)).is(201);
    let state = state_file("lineage", 1, &["tell-tale"]);
    api.write_state(&workspace, &state, false).is(200);
    let variables = json!({"variables": [{"key": "a", "value": "\"tell-tale\""}]});
    // Large enough to be stored in parts.
    let archive = "tell-tale archive, ".repeat(300_000);
    let run = api.queue_archive(&workspace, archive.as_bytes(), variables);
    let agent = site.pool_agent().claim(&run, "plan");
    agent.log(Some(0), "tell-tale log\n").is(200);
    api.upload(&agent.job["filesystem_url"], "tell-tale snapshot").is(200);
    assert!(api.download(&agent.job["configuration_version_url"]).text == archive);

    let stored = site.stored_bytes();
    assert!(stored.contains("plain-name"));
    for secret in ["tell-tale", &api.token, POOL_TOKEN, ENCRYPTION_PASSWORD] {
        assert!(!stored.contains(secret), "{secret} is stored");
    }

    let old = match site.external {
        Some(_) => ENCRYPTION_PASSWORD.to_owned(),
        None => site.scratch.read("data/encryption.key"),
    };
    site.kill();
    site.set("TFE_ENCRYPTION_PASSWORD", "the new pässword");
    let refusal = "TFE_ENCRYPTION_PASSWORD is not the password that the data is encrypted with";
    site.server_command().finish().exits(1).says(refusal).never_says("pässword");

    site.resume_with(site.server_command().env("OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD", &old));
    site.kill();
    site.server_command().env("TFE_ENCRYPTION_PASSWORD", &old).finish().exits(1).says(refusal);
    site.resume();
    assert_eq!(site.api.current_state(&workspace), Some(state));
    site.api.log(&run, "plan").says("tell-tale log");

    for name in site.blob_names() {
        let mut blob = site.object(&name).unwrap();
        blob[30] ^= 1;
        site.put_object(&name, &blob);
    }
    let version = site.api.get(&format!("workspaces/{workspace}/current-state-version"));
    site.api.download(&version.attribute("hosted-state-download-url")).is(500).says("was changed");
}
