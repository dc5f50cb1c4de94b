//! The order of runs, and what a waiting user is told.

use reqwest::Method;
use serde_json::json;

use super::harness::*;
use crate::support::{Launch, eventually};

#[test]
fn one_workspaces_runs_go_in_order_and_nothing_else_waits_for_them() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let speculative = api.queue(&workspace, json!({"plan-only": true}));
    site.pool_agent().claim(&speculative, "plan");
    let runs = [(); 3].map(|()| api.queue(&workspace, json!({})));
    let first = site.pool_agent().claim(&runs[0], "plan");

    for (workspace, attributes) in
        [(api.workspace("other"), json!({})), (workspace.clone(), json!({"plan-only": true}))]
    {
        site.pool_agent().claim(&api.queue(&workspace, attributes), "plan");
    }
    first.finish();
    site.pool_agent().poll(0).is(204);
    assert_eq!(runs.each_ref().map(|run| api.status(run)), ["planned", "pending", "pending"]);

    api.act(&runs[0], "apply").is(202);
    api.act(&runs[0], "apply").is(409);
    api.act(&runs[0], "discard").is(409);
    site.pool_agent().claim(&runs[0], "apply").finish();
    site.pool_agent()
        .claim(&runs[1], "plan")
        .report("finished", None, json!({"has_changes": false}))
        .is(200);
    assert_eq!(
        runs.each_ref().map(|run| api.status(run)),
        ["applied", "planned_and_finished", "plan_queued"]
    );
}

#[test]
fn a_waiting_user_sees_the_run_ahead_and_can_paste_the_way_to_discard_it() {
    let site = Site::without_agents(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, "");
        let workspace = site.api.workspace(engine);
        let ahead = site.api.queue(&workspace, json!({}));
        let planner = site.pool_agent().claim(&ahead, "plan");
        let mut cli = project.start(&["apply"]);
        cli.wait_for(&format!("{ahead} is ahead in default/{engine}, and its plan is under way"));

        planner.finish();
        let output = cli.wait_for(&format!("--force {engine}\n"));
        let command = output.lines().find_map(|line| line.strip_prefix("  outrider ")).unwrap();
        site.client(&site.api.token, &Vec::from_iter(command.split(' '))).finish().succeeds();

        assert_eq!(site.api.status(&ahead), "discarded");
        let own = site.api.runs(&workspace).remove(0);
        site.pool_agent().claim(&own, "plan").report("finished", None, json!({})).is(200);
        cli.wait().succeeds();
    }
}

#[test]
fn an_unconfirmed_run_expires_and_frees_the_workspace() {
    let site = Site::without_agents(&[("OUTRIDER_CONFIRM_TIMEOUT", "500ms")]);
    let workspace = site.api.workspace("app");
    let [first, second] = [(); 2].map(|()| site.api.queue(&workspace, json!({})));
    site.pool_agent().claim(&first, "plan").finish();

    site.pool_agent().claim(&second, "plan");

    site.api.await_status(&first, "discarded").says("nobody confirmed it within 500ms");
    site.api.log(&first, "apply").says("The plan expired");
    site.api.act(&first, "apply").is(409).says("discarded");
}

#[test]
fn a_stale_plan_is_refused_before_any_agent_sees_it() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let [first, second] = [(); 2].map(|()| {
        let run = api.queue(&workspace, json!({"save-plan": true}));
        site.pool_agent().claim(&run, "plan").finish();
        run
    });
    assert_eq!(api.lock_reason(&workspace), None);

    api.act(&first, "apply").is(202);
    api.act(&second, "apply").is(202);
    let applier = site.pool_agent().claim(&first, "apply");
    assert_eq!(api.status(&second), "confirmed");
    applier.write_state(&state_file("l", 1, &["a"]), false).is(200);
    applier.finish();

    assert_eq!(api.status(&second), "errored");
    api.log(&second, "apply").says(&first).says("the plan is stale").says("hint: plan again");
    site.pool_agent().poll(0).is(204);
    assert_eq!(api.lock_reason(&workspace), None);
}

#[test]
fn a_persons_lock_holds_runs_back_and_says_so() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    api.locking(&workspace, "unlock").is(409).says("not locked");
    api.locking(&workspace, "lock").is(200);
    api.locking(&workspace, "lock").is(409).says("a test");

    let run = api.queue(&workspace, json!({}));
    api.log(&run, "plan").says("default/app is locked, with the reason \"a test\"");
    site.pool_agent().poll(0).is(204);

    api.locking(&workspace, "unlock").is(200);
    site.pool_agent().claim(&run, "plan");
    api.locking(&workspace, "unlock").is(409).says(&run);
}

#[test]
fn a_cli_that_repeats_its_requests_makes_one_workspace_and_one_run() {
    let site = Site::without_agents(&[]);
    let twice = |path, body| {
        let [first, second] = [(); 2].map(|()| {
            let request =
                site.api.request(Method::POST, path).header("Terraform-Version", "1.11.4");
            Reply::to(request.json(&body)).is(201).id()
        });
        assert_eq!(first, second);
        first
    };
    let workspace = twice("organizations/default/workspaces", document(json!({"name": "app"})));
    let run = twice("runs", site.api.run_request(&workspace, b"", json!({"auto-apply": true})));
    assert_eq!(site.api.runs(&workspace), [run]);
}

#[test]
fn a_failed_apply_is_hidden_only_from_a_cli_that_has_yet_to_ask_for_it() {
    let site = Site::without_agents(&[]);
    let workspace = site.api.workspace("app");
    let as_cli =
        |method, path: &str| site.api.request(method, path).header("Terraform-Version", "1.11.4");
    let status = |path: &str| Reply::to(as_cli(Method::GET, path)).is(200).attribute("status");
    for asks_early in [false, true] {
        let request = site.api.run_request(&workspace, b"", json!({"auto-apply": true}));
        let run = Reply::to(as_cli(Method::POST, "runs").json(&request)).is(201).id();
        let (path, apply) = (format!("runs/{run}"), run.replacen("run-", "applies/apply-", 1));
        site.pool_agent().claim(&run, "plan").finish();
        let agent = site.pool_agent().claim(&run, "apply");
        if asks_early {
            assert_eq!(status(&apply), "running");
        }
        agent.report("errored", Some("it broke"), json!({})).is(200);

        assert_eq!(site.api.status(&run), "errored");
        assert_eq!(status(&path), if asks_early { "errored" } else { "applying" });
        assert_eq!([status(&apply), status(&path)], ["errored", "errored"]);
    }
}

#[test]
fn agents_of_the_pool_share_out_the_jobs_and_serve_a_quiet_workspace_first() {
    let site = Site::without_agents(&[]);
    let (busy, quiet) = (site.api.workspace("busy"), site.api.workspace("quiet"));
    let mut runs = [(); 8].map(|()| site.api.queue(&busy, json!({"plan-only": true}))).to_vec();
    let lone = site.api.queue(&quiet, json!({}));
    site.pool_agent().claim(&runs.remove(0), "plan");
    site.pool_agent().claim(&lone, "plan");

    let agents = [(); 12].map(|()| site.pool_agent());
    let replies = std::thread::scope(|scope| {
        agents
            .each_ref()
            .map(|agent| scope.spawn(|| agent.poll(0)))
            .map(|race| race.join().unwrap())
    });

    let jobs = replies.iter().filter(|reply| reply.status != 204);
    let mut claimed: Vec<_> = jobs.map(|reply| text(&reply.json()["data"]["run_id"])).collect();
    claimed.sort();
    runs.sort();
    assert_eq!(claimed, runs);
}

#[test]
fn an_autoscaler_can_page_through_a_pools_unfinished_runs() {
    let site = Site::without_agents(&[]);
    let workspace = site.api.workspace("app");
    let runs = [(); 6].map(|()| site.api.queue(&workspace, json!({})));
    site.api.act(&runs[5], "discard").is(202);
    let list = |pool: &str, group: &str, page: u64| {
        let filter = format!("filter[agent_pool_names]={pool}&filter[status_group]={group}");
        site.api
            .get(&format!("organizations/default/runs?{filter}&page[size]=2&page[number]={page}"))
            .is(200)
            .json()
    };

    let (mut statuses, mut page) = (Vec::new(), Some(1));
    eventually("the last page is read", || {
        let listed = list("other,default", "non_final", page?);
        statuses.extend(
            listed["data"].as_array().unwrap().iter().map(|run| text(&run["attributes"]["status"])),
        );
        page = listed["meta"]["pagination"]["next-page"].as_u64();
        page.is_none().then_some(())
    });

    statuses.sort();
    assert_eq!(statuses, ["pending", "pending", "pending", "pending", "plan_queued"]);
    assert_eq!(list("default", "final", 1)["data"][0]["id"], runs[5]);
    assert_eq!(list("other", "non_final", 1)["data"], json!([]));
}
