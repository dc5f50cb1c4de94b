//! What an agent is handed, and what becomes of its log and its result.

use reqwest::Method;
use serde_json::json;

use super::harness::*;
use crate::support::eventually;

#[test]
fn both_jobs_of_a_run_carry_what_the_cli_asked_for() {
    let site = Site::without_agents(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, "variable \"v\" {}");
        let workspace = site.api.workspace(engine);
        let args = "apply -auto-approve -destroy -refresh=false -target=a.b -var v=${x}\"";
        let mut cli = project.start(&args.split(' ').collect::<Vec<_>>());
        let run = eventually("the run is queued", || site.api.runs(&workspace).pop());
        for phase in ["plan", "apply"] {
            let agent = site.pool_agent().claim(&run, phase);
            let (job, ours) = (&agent.job, &agent.job["outrider"]);
            assert_eq!(
                [&job["destroy"], &job["skip_refresh"], &job["refresh_only"]],
                [true, true, false]
            );
            assert_eq!(job["target_addrs"], json!(["a.b"]));
            assert_eq!([&ours["preferred_engine"], &ours["workspace_id"]], [engine, &workspace]);
            let variable =
                json!({"key": "v", "value": "\"$${x}\\\"\"", "hcl": true, "sensitive": false});
            assert_eq!(ours["typed_variables"], json!([variable]));
            for absent in
                ["terraform_version", "iac_binary", "json_plan_url", "json_provider_schemas_url"]
            {
                assert!(job[absent].is_null(), "{absent}");
            }
            agent.log(Some(0), &format!("first line of the {phase}\n")).is(200);
            agent.finish();
        }
        cli.wait()
            .succeeds()
            .says("first line of the plan")
            .says("first line of the apply")
            .never_says("Apply of");
    }
}

#[test]
fn a_snapshot_goes_from_a_plan_to_its_apply_and_a_speculative_plan_has_none() {
    let site = Site::without_agents(&[]);
    let (api, workspace) = (&site.api, site.api.workspace("app"));
    let directory =
        document(json!({"working-directory": "envs/prod", "terraform-version": "1.2.3"}));
    let updated =
        Reply::to(api.request(Method::PATCH, &format!("workspaces/{workspace}")).json(&directory));
    assert_eq!(updated.is(200).attribute("terraform-version"), "1.2.3");

    let speculative = api.queue(&workspace, json!({"plan-only": true, "auto-apply": true}));
    let agent = site.pool_agent().claim(&speculative, "plan");
    assert!(agent.job["filesystem_url"].is_null());
    agent.finish();
    assert_eq!(api.status(&speculative), "planned_and_finished");
    api.act(&speculative, "apply").is(409).says("planned_and_finished");

    let run = api.queue(
        &workspace,
        json!({"auto-apply": true, "refresh-only": true, "replace-addrs": ["a.b"]}),
    );
    let planner = site.pool_agent().claim(&run, "plan");
    assert_eq!(planner.job["working_directory"], "envs/prod");
    assert_eq!(
        (&planner.job["refresh_only"], &planner.job["replace_addrs"]),
        (&json!(true), &json!(["a.b"]))
    );
    assert_eq!(api.download(&planner.job["configuration_version_url"]).text, "the archive");
    planner.finish();
    let applier = site.pool_agent().claim(&run, "apply");
    api.upload(&planner.job["filesystem_url"], "late").is(409);
    api.upload(&applier.job["filesystem_url"], "wrong phase").is(403);
    assert_eq!(api.download(&applier.job["filesystem_url"]).text, "the snapshot");
}

#[test]
fn a_chunk_or_a_result_that_comes_twice_changes_nothing() {
    let site = Site::without_agents(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({"auto-apply": true}));
    let agent = site.pool_agent().claim(&run, "plan");
    let long = "x".repeat(200_000);

    for (offset, chunk) in
        [(0, "\x02one\x03 "), (0, "\x02one\x03 "), (4, "\x03 two"), (9, &long), (6, "tw")]
    {
        agent.log(Some(offset), chunk).is(200);
    }
    agent.log(Some(300_000), "gap").is(409).says("resume at 200009");
    agent.finish();
    let applier = site.pool_agent().claim(&run, "apply");
    agent.report("finished", None, json!({"has_changes": true})).is(200);
    agent.report("errored", Some("changed my mind"), json!({})).is(200);
    agent.log(Some(9), &long).is(200);
    agent.log(Some(200_009), "late").is(409);
    agent.heartbeat().is(200);

    let expected = format!("\x02one two{long}\x03");
    assert_eq!(site.api.log(&run, "plan").text, expected);
    let url = text(&site.api.log_url(&run, "plan"));
    for offset in
        [0, 5, 65_543, 65_544, 150_000, expected.len() - 1, expected.len(), expected.len() + 9]
    {
        let piece = site.api.download(&json!(format!("{url}?limit=65536&offset={offset}"))).text;
        assert_eq!(piece, expected.chars().skip(offset).take(65_536).collect::<String>());
    }
    applier.finish();
    applier.finish();
    assert_eq!(site.api.status(&run), "applied");
    site.pool_agent().poll(0).is(204);
}

#[test]
fn an_agent_of_the_base_protocol_takes_job_after_job() {
    let site = Site::without_agents(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({"auto-apply": true}));
    let agent = Agent::base(&site.address, POOL_TOKEN);
    assert!(agent.register().json()["outrider"].is_null());
    let planner = agent.registered().claim(&run, "plan");
    planner.poll(0).is(204);

    planner.log(None, "\x02a").is(200);
    planner.log(None, "a").is(200);
    site.api.upload(&planner.job["terraform_log_url"], "\x02aab\n\x03").is(200);
    planner.finish();
    let applier = planner.clone().claim(&run, "apply");
    planner.report("finished", None, json!({"has_changes": true})).is(200);

    assert_eq!(site.api.log(&run, "plan").text, "\x02aab\n\x03");
    assert_eq!(site.api.status(&run), "applying");
    applier.finish();
    assert_eq!(site.api.status(&run), "applied");
}

#[test]
fn an_agents_error_is_in_the_log_exactly_once() {
    let site = Site::without_agents(&[]);
    let workspace = site.api.workspace("app");

    let logged = site.api.queue(&workspace, json!({}));
    let agent = site.pool_agent().claim(&logged, "plan");
    agent.log(Some(0), "\x1b[31merror: it broke\x1b[0m\nhint: mend it\n").is(200);
    agent.report("errored", Some("it broke\nhint: mend it"), json!({})).is(200);
    assert_eq!(site.api.log(&logged, "plan").text.matches("it broke").count(), 1);

    let declined = site.api.queue(&workspace, json!({}));
    let agent = site.pool_agent().claim(&declined, "plan");
    agent.status(json!({"status": "resting"}), 0).is(422).says("resting");
    let job =
        json!({"type": "", "status": "errored", "error": "the job has no `type`", "data": {}});
    agent.status(json!({"status": "idle", "job": job}), 0).is(200);
    assert_eq!(site.api.status(&declined), "errored");
    assert_eq!(site.api.log(&declined, "plan").text, "\x02\nError: the job has no `type`\n\x03");
}

#[test]
fn cancel_and_force_cancel_end_a_held_heartbeat() {
    let site = Site::without_agents(&[("OUTRIDER_LEASE", "10m")]);
    let workspace = site.api.workspace("app");
    let run = site.api.queue(&workspace, json!({"auto-apply": true}));
    site.pool_agent().claim(&run, "plan").finish();
    let agent = site.pool_agent().claim(&run, "apply");

    for (action, seen, signal) in
        [("cancel", None, "cancel"), ("force-cancel", Some("cancel"), "force_cancel")]
    {
        std::thread::scope(|scope| {
            let held =
                scope.spawn(|| agent.status(json!({"status": "busy", "signal_seen": seen}), 50));
            site.api.act(&run, action).is(202);
            assert_eq!(held.join().unwrap().is(200).json()["signal"], signal);
        });
    }
    site.api.act(&run, "cancel").is(202);
    assert_eq!(agent.heartbeat().json()["signal"], "force_cancel");
    agent.log(Some(0), "terraform_data.a: Creating...\n").is(200);
    agent.report("canceled", None, json!({"state_incomplete": true})).is(200);

    site.api.await_status(&run, "canceled").says("terraform_data.a (begun)");
    assert_eq!(site.api.lock_reason(&workspace), None);
}

#[test]
fn a_plan_that_finishes_after_a_cancel_is_never_applied() {
    let site = Site::without_agents(&[]);
    let run = site.api.queue(&site.api.workspace("app"), json!({"auto-apply": true}));
    let agent = site.pool_agent().claim(&run, "plan");

    site.api.act(&run, "cancel").is(202);
    agent.finish();

    assert_eq!(site.api.status(&run), "canceled");
    site.api.log(&run, "plan").says("The run was canceled.");
    site.pool_agent().poll(0).is(204);
}
