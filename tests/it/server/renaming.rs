//! Renaming and moving workspaces, and naming the organization.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::harness::*;

const WORKSPACES: &str = "organizations/default/workspaces";

#[test]
fn a_cloud_block_with_the_old_name_is_told_the_new_one() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    for engine in ENGINES {
        let (old, new) = (format!("old-{engine}"), format!("new-{engine}"));
        let id = api.workspace(&old);
        api.write_state(&id, &state_file("l", 1, &["kept"]), false).is(200);
        let folder = site.project(engine, &old, "");
        site.outrider_as(api, &format!("workspace rename {old} {new}")).succeeds();

        folder.run(&["plan"]).exits(1).says(&new);
        site.bare_project(engine, &old, "").run(&["init"]).exits(1).says(&new);
        api.create(WORKSPACES, json!({"name": old.to_uppercase()})).is(422).says("release-names");
        assert_eq!(site.project(engine, &new, "").resources(), ["terraform_data.kept"]);

        site.outrider_as(api, &format!("workspace release-names {new}")).succeeds();
        assert_ne!(api.workspace(&old), id);
    }
}

#[test]
fn nobody_gains_a_right_by_a_rename_that_an_operator_did_not_make() {
    let site = Site::without_agents(&[]);
    let (api, id) = (&site.api, site.api.workspace("app-a"));
    let rename =
        |who: &Api, name: &str| who.update(&format!("workspaces/{id}"), json!({"name": name}));
    let owner = api.user("owner", json!({"app-*": "admin"}));
    let guest = api.user("guest", json!({"app-open*": "plan"}));
    api.token_for("admin", json!({"rights": {"app-ci": "apply"}}));
    let reader = api.user("reader", json!({}));
    api.grant("user-workspaces", &api.get("admin/users/reader").id(), &id, "read").is(201);
    api.workspace("app-taken");

    rename(&owner, "other").is(403).says("needs the right `admin`");
    rename(&owner, "app-open").is(403).says("ask an operator");
    rename(&owner, "app-ci").is(403).says("ask an operator");
    rename(&owner, "app-TAKEN").is(422).says("already been taken");
    api.locking(&id, "lock").is(200);
    rename(&owner, "app-b").is(409).says("locked");
    api.locking(&id, "unlock").is(200);
    rename(&owner, "app-b").is(200);
    assert_eq!(reader.get(WORKSPACES).each("name"), ["app-b"]);
    reader.get(&format!("{WORKSPACES}/app-a")).is(422).says("renamed to app-b");
    assert!(!guest.get(&format!("{WORKSPACES}/app-a")).is(403).text.contains("app-b"));
    rename(&owner, "app-a").is(200);

    let network = api.new_project("network");
    api.grant("user-projects", &api.get("admin/users/owner").id(), &network, "admin").is(201);
    site.outrider_as(&owner, "workspace move app-a network").exits(1).says("operator");
    rename(api, "app-open").is(200);
    assert_eq!(guest.get(WORKSPACES).each("name"), ["app-open"]);
}

#[test]
fn a_change_of_an_identitys_subject_has_to_be_accepted() {
    let site = Site::without_agents(&[]);
    let (api, id) = (&site.api, site.api.workspace("app"));
    let run = |line: &str| site.outrider_as(api, line);
    api.new_project("network");
    run("variable set -w app --env TFC_WORKLOAD_IDENTITY_AUDIENCE cloud").succeeds();
    for (line, new) in [
        ("workspace rename app vpc", "project:Default Project:workspace:vpc"),
        ("workspace move vpc network", "project:network:workspace:vpc"),
        ("project rename network core", "project:core:workspace:vpc"),
        ("organization rename acme", "organization:acme:project:core"),
    ] {
        run(line).exits(1).says(new).says("--accept-new-subject");
        run(&format!("{line} --accept-new-subject")).succeeds();
    }

    let agent = site.pool_agent().claim(&api.queue(&id, json!({})), "plan");
    let identity = text(&agent.job["outrider"]["identities"]["cloud"]);
    let claims = BASE64_URL_SAFE_NO_PAD.decode(identity.split('.').nth(1).unwrap()).unwrap();
    let claims: Value = serde_json::from_slice(&claims).unwrap();
    assert_eq!(claims["sub"], "organization:acme:project:core:workspace:vpc:run_phase:plan");
}

#[test]
fn a_named_organization_still_answers_to_default() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    api.get("organizations/acme").is(404);
    api.update("organizations/default", json!({"name": "acme"})).is(200);
    assert_eq!(api.get("organizations").each("name"), ["acme"]);
    for engine in ENGINES {
        let folder = site.bare_project(engine, engine, "");
        let cloud = std::fs::read_to_string(folder.dir.join("cloud.tf")).unwrap();
        folder.write("cloud.tf", &cloud.replace("\"default\"", "\"acme\""));
        folder.run(&["init"]).succeeds();
        let id = api.get(&format!("{WORKSPACES}/{engine}")).is(200).id();
        api.write_state(&id, &state_file("l", 1, &["kept"]), false).is(200);
        assert_eq!(folder.resources(), ["terraform_data.kept"]);
    }
}
