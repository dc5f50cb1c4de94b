//! Projects: who creates workspaces in them, and the variable sets and pools that are theirs.

use serde_json::json;

use super::harness::*;

const PROJECTS: &str = "organizations/default/projects";

#[test]
fn a_cloud_block_creates_its_workspace_in_its_project() {
    let site = Site::without_agents(&[]);
    for engine in ENGINES {
        let init = |project: &str| {
            let folder = site.bare_project(engine, engine, "");
            let cloud = std::fs::read_to_string(folder.dir.join("cloud.tf")).unwrap();
            let named = format!("{{\n project = \"{project}\"\n name = \"{engine}\"\n}}");
            let plain = format!("{{ name = \"{engine}\" }}");
            folder.write("cloud.tf", &cloud.replace(&plain, &named));
            folder.run(&["init"]).succeeds();
            let path = format!("organizations/default/workspaces/{engine}?include=project");
            text(&site.api.get(&path).is(200).json()["included"][0]["attributes"]["name"])
        };
        assert_eq!(init("network"), "network");
        // A CLI does not move a workspace that exists.
        assert_eq!(init("Default Project"), "network");
    }
    assert_eq!(site.api.get(PROJECTS).each("name"), ["Default Project", "network"]);
}

#[test]
fn only_a_right_on_a_project_creates_a_workspace_in_it() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let [network, hidden] = ["network", "hidden"].map(|name| api.new_project(name));
    for name in ["NETWORK", "a:b", ""] {
        api.create(PROJECTS, json!({"name": name})).is(422);
    }
    let developer = api.user("developer", json!({"dev-*": "admin"}));
    developer.create_in(&network, "dev-a").is(403).says("a right on the project");
    assert_eq!(developer.get(PROJECTS).each("name"), ["Default Project"]);

    let lead = api.user("lead", json!({}));
    api.grant("user-projects", &api.get("admin/users/lead").id(), &network, "admin").is(201);
    // A CLI creates a workspace only after a 404.
    lead.get("organizations/default/workspaces/vpc").is(404);
    let vpc = lead.create_in(&network, "vpc").is(201).id();
    lead.create_in(&network, "dev-b").is(403).says("someone outside the project");
    lead.create_in(&hidden, "other").is(403);
    lead.create_in("prj-default", "other").is(403);
    assert_eq!(lead.get(PROJECTS).each("name"), ["Default Project", "network"]);
    lead.get(&format!("projects/{hidden}")).is(404);

    api.workspace("app");
    let inside =
        api.get(&format!("organizations/default/workspaces?filter[project][id]={network}"));
    assert_eq!(inside.each("name"), ["vpc"]);
    api.delete(&format!("projects/{network}")).is(422).says("vpc is in this project");
    api.delete("projects/prj-default").is(422);
    api.delete(&format!("workspaces/{vpc}")).is(204);
    api.delete(&format!("projects/{network}")).is(204);
    assert_eq!(lead.get("account/details").attribute("access"), json!([]));
}

#[test]
fn a_projects_variable_set_reaches_its_workspaces_and_stays_masked_after_a_move() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let ok = |line: &str| site.outrider_as(api, line).succeeds();
    for line in [
        "project create network",
        "workspace create vpc --project network",
        "varset create a-of-project",
        "variable set --varset a-of-project region project",
        "variable set --varset a-of-project --sensitive password correct-horse",
        "varset attach a-of-project --project network",
        "varset create b-of-workspace",
        "variable set --varset b-of-workspace region attached",
    ] {
        ok(line);
    }
    let [vpc, app] = ["vpc", "app"].map(|name| api.workspace(name));
    let values = |id: &str| api.get(&format!("workspaces/{id}/all-vars")).each("value");
    assert_eq!(values(&vpc), [json!(null), json!("project")]);
    assert!(values(&app).is_empty());
    ok("varset attach b-of-workspace v*");
    assert_eq!(values(&vpc), [json!(null), json!("attached")]);

    api.write_state(&vpc, &state_file("l", 1, &[]), false).is(200);
    ok("workspace move vpc prj-default");
    assert_eq!(values(&vpc), ["attached"]);
    let agent = site.pool_agent().claim(&api.queue(&vpc, json!({})), "plan");
    assert!(agent.job["outrider"]["former_values"].to_string().contains("correct-horse"));
}

#[test]
fn the_default_pool_can_be_kept_for_some_projects() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let run = |line: &str| site.outrider_as(api, line);
    let [prod, dev] = ["prod", "dev"].map(|name| api.new_project(name));
    api.workspace("app");
    run("pool update default --projects prod").exits(1).says("app uses this pool");
    run("workspace move app prod").succeeds();
    run("pool update default --projects prod").succeeds();
    run("pool show default").succeeds().says("prod");

    api.create_in(&prod, "db").is(201);
    api.create_in(&dev, "sandbox").is(422).says("the pool default is not open");
    run("workspace move app dev").exits(1).says("the pool default is not open");
    run("workspace create laptop --execution-mode local").succeeds();
    run("workspace update laptop --execution-mode remote").exits(1).says("not open");

    run("pool create edge --projects dev").succeeds();
    let developer = api.user("developer", json!({"*": "admin"}));
    assert_eq!(developer.create_in(&dev, "sandbox").is(201).attribute("execution-mode"), "agent");
    assert_eq!(api.get("organizations/default/agent-pools").each("name"), ["default", "edge"]);
}

#[test]
fn a_pattern_stands_for_the_workspaces_that_match_it() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let run = |line: &str| site.outrider_as(api, line);
    for name in ["dev-a", "dev-b", "prod"] {
        api.workspace(name);
    }
    let each = |attribute| api.get("organizations/default/workspaces").each(attribute);
    run("workspace update dev-* --auto-apply").succeeds().says("dev-a, dev-b");
    assert_eq!(each("auto-apply"), [true, true, false]);
    run("variable set -w dev-* region north").succeeds();
    run("variable list -w *").succeeds().says("dev-b").never_says("prod");
    run("workspace lock dev-b").succeeds();
    run("workspace lock dev-*").exits(1).says("it was done for dev-a");
    run("workspace unlock dev-*").succeeds();
    run("workspace lock test-*").exits(1).says("no workspace matches");
    run("workspace delete dev-* --force").exits(1).says("takes no pattern");
    run("workspace delete dev-*").succeeds();
    assert_eq!(each("name"), ["prod"]);
}

#[test]
fn a_workspace_is_found_by_its_projects_tags_unless_it_binds_their_keys_itself() {
    let site = Site::without_agents(&[]);
    let (api, project) = (&site.api, site.api.new_project("shop"));
    let bind = |owner: String, value: &str| {
        let tags = json!({"data": [{"attributes": {"key": "tier", "value": value}}]});
        let request = api.request(reqwest::Method::PATCH, &format!("{owner}/tag-bindings"));
        Reply::to(request.json(&tags)).is(200);
    };
    bind(format!("projects/{project}"), "2");
    api.create_in(&project, "heir").is(201);
    bind(format!("workspaces/{}", api.create_in(&project, "own").is(201).id()), "1");
    bind(format!("workspaces/{}", api.workspace("outside")), "2");
    api.workspace("untagged");

    let found = |value: &str| {
        let filter = format!("filter[tagged][0][key]=tier&filter[tagged][0][value]={value}");
        api.get(&format!("organizations/default/workspaces?{filter}")).is(200).each("name")
    };
    assert_eq!(found("2"), ["heir", "outside"]);
    assert_eq!(found("1"), ["own"]);
    assert_eq!(found(""), ["heir", "outside", "own"]);
}
