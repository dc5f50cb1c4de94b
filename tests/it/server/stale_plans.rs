//! A saved plan whose state has changed is marked, and offered to nobody.

use serde_json::json;

use super::harness::*;

#[test]
fn the_api_and_the_pages_mark_a_saved_plan_once_the_state_changes() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let visitor = Visitor::signed_in(&site.address, &api.token);
    let run = api.queue(&workspace, json!({"save-plan": true}));
    site.pool_agent().claim(&run, "plan").finish();
    let path = format!("app/default/app/runs/{run}");
    // The page of a run that has not ended stays open.
    let page = || {
        let lines = std::io::BufRead::split(std::io::BufReader::new(visitor.open(&path)), b'>');
        let tags = lines.map(|tag| String::from_utf8(tag.unwrap()).unwrap());
        String::from_iter(tags.take_while(|tag| !tag.ends_with("<!----")))
    };
    let marks = || {
        let run = api.run(&run);
        (run.attribute("stale"), run.attribute("actions")["is-confirmable"].clone())
    };
    assert_eq!(marks(), (json!(false), json!(true)));
    assert!(page().contains("Confirm and apply"));

    api.write_state(&workspace, &state_file("l", 1, &["a"]), false).is(200);

    assert_eq!(marks(), (json!(true), json!(false)));
    let page = page();
    assert!(page.contains("This plan is stale.") && !page.contains("Confirm and apply"), "{page}");
    for list in ["app", "app/queue", "app/default/app"] {
        visitor.get(list).is(200).says(">Stale<");
    }
    api.act(&run, "discard").is(202);
    assert_eq!(marks(), (json!(false), json!(false)));
}

#[test]
fn an_apply_to_a_workspaces_own_backend_makes_its_saved_plans_stale() {
    let site = Site::without_agents(&[]);
    let api = &site.api;
    let attributes = json!({"name": "app", "own-backend": true});
    let workspace = api.create("organizations/default/workspaces", attributes).is(201).id();
    let [first, second] = [(); 2].map(|()| {
        let run = api.queue(&workspace, json!({"save-plan": true}));
        site.pool_agent().claim(&run, "plan").finish();
        run
    });

    api.act(&first, "apply").is(202);
    site.pool_agent().claim(&first, "apply").finish();

    assert_eq!(api.run(&second).attribute("stale"), true);
}

#[test]
fn a_cli_says_that_its_plan_file_is_stale_and_can_still_show_it() {
    let site = Site::start(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, "resource \"terraform_data\" \"a\" {}");
        project.run(&["plan", "-out=old"]).succeeds();
        project.run(&["apply", "-auto-approve"]).succeeds();

        project.run(&["apply", "old"]).exits(1).says("the plan is stale").says("plan again");
        project.run(&["show", "old"]).succeeds().says("1 to add");
    }
}
