//! Writes of state, by agents and by people.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::harness::*;
use super::leases::applying;
use crate::support::eventually;

fn with(mut attributes: Value, name: &str, value: impl Into<Value>) -> Value {
    attributes[name] = value.into();
    attributes
}

/// Writes a state, inline or through its upload URL, and returns the last answer.
fn write(api: &Api, workspace: &str, attributes: Value, file: &str, inline: bool) -> Reply {
    if inline {
        return api.announce(workspace, with(attributes, "state", BASE64_STANDARD.encode(file)));
    }
    api.upload(
        &api.announce(workspace, attributes).is(201).attribute("hosted-state-upload-url"),
        file,
    )
}

#[test]
fn every_write_is_checked_whoever_sends_it_and_however() {
    let site = Site::without_agents(&[]);
    for (by_agent, inline) in [(false, false), (false, true), (true, false), (true, true)] {
        let name = format!("{by_agent}-{inline}");
        let workspace = site.api.workspace(&name);
        let api = if by_agent { applying(&site, &name).2.run_api() } else { site.api.clone() };
        let write = |attributes, file: &str| write(&api, &workspace, attributes, file, inline);
        let (good, accepted) = (state_file("l", 5, &["a"]), if inline { 201 } else { 200 });
        write(stamp(&good), &good).is(accepted);
        write(stamp(&good), &good).is(accepted);

        let next = state_file("l", 9, &[]);
        write(stamp(&next), &next[..next.len() - 1]).is(422).says("not a whole state file");
        write(stamp(&next), " ").is(422);
        write(with(stamp(&next), "md5", "0".repeat(32)), &next).is(422).says("`md5`");
        write(with(stamp(&next), "serial", 10), &next).is(422).says("`serial`");
        write(with(stamp(&next), "lineage", "m"), &next).is(422).says("`lineage`");
        let refused =
            [state_file("m", 9, &[]), state_file("l", 5, &["b"]), state_file("l", 4, &[])];
        for file in refused.iter().rev() {
            write(with(stamp(file), "force", by_agent), file).is(409).says("state-set-aside");
        }
        assert_eq!(site.api.states(&workspace, "set_aside"), refused);
        assert_eq!(site.api.states(&workspace, "finalized"), [good.as_str()]);

        write(stamp(&next), &next).is(accepted);
        assert_eq!(site.api.current_state(&workspace).unwrap(), next);
    }
}

#[test]
fn only_a_person_who_says_force_restores_an_old_state() {
    let site = Site::without_agents(&[]);
    let workspace = site.api.workspace("app");
    let [old, new] = [1, 2].map(|serial| state_file("l", serial, &[]));
    site.api.write_state(&workspace, &old, false).is(200);
    site.api.write_state(&workspace, &new, false).is(200);

    site.api.write_state(&workspace, &old, false).is(409);
    write(&site.api, &workspace, with(stamp(&old), "force", true), &old, false).is(200);

    assert_eq!(site.api.states(&workspace, "finalized"), [old.clone(), new, old]);
}

#[test]
fn nobody_else_writes_while_a_run_holds_the_workspace() {
    let site = Site::without_agents(&[]);
    let (workspace, file) = (site.api.workspace("app"), state_file("l", 1, &[]));
    let early = site.api.announce(&workspace, stamp(&file)).is(201);
    let run = site.api.queue(&workspace, json!({}));

    site.api.announce(&workspace, stamp(&file)).is(409).says(&run);
    site.api.upload(&early.attribute("hosted-state-upload-url"), file).is(409).says(&run);

    assert_eq!(site.api.current_state(&workspace), None);
}

#[test]
fn checkpoints_replace_each_other_and_leave_no_files_behind() {
    let site = Site::without_agents(&[]);
    let file = |serial| state_file("l", serial, &[]);
    site.api.write_state(&site.api.workspace("app"), &file(1), false).is(200);
    let (workspace, _, agent) = applying(&site, "app");

    agent.write_state(&file(2), true).is(200);
    let reader = site.api.get(&format!("workspaces/{workspace}/current-state-version"));
    for serial in 3..20 {
        agent.write_state(&file(serial), true).is(200);
    }
    // A delayed copy of an old request, and a reader who was slow.
    agent.write_state(&file(3), true).is(200);
    assert_eq!(site.api.download(&reader.attribute("hosted-state-download-url")).text, file(19));
    agent.write_state(&file(19), false).is(200);
    agent.finish();
    applying(&site, "app").2.write_state(&file(20), true).is(200);

    assert_eq!(site.api.states(&workspace, "finalized"), [file(20), file(19), file(1)]);
    assert!(site.api.states(&workspace, "set_aside").is_empty());
    eventually("three states, two archives and a snapshot are left", || {
        (site.blob_names().len() == 6).then_some(())
    });
}

#[test]
fn an_acknowledged_write_survives_kill_9() {
    let mut site = Site::without_agents(&[]);
    let (workspace, run, agent) = applying(&site, "app");
    // Larger than one part of an upload.
    let large = "r".repeat(6 << 20);
    for (index, name) in ["a", &large, "c"].into_iter().enumerate() {
        let file = state_file("l", index as u64 + 1, &[name]);
        agent.log(Some(index), "x").is(200);
        agent.write_state(&file, true).is(200);
        site.restart();
        assert!(site.api.current_state(&workspace).unwrap() == file);
    }
    agent.finish();
    site.restart();
    assert_eq!(site.api.status(&run), "applied");
    site.api.log(&run, "apply").says("\nxxx\x03");
}

#[test]
fn the_stock_clis_push_edit_and_pull_state() {
    let site = Site::without_agents(&[]);
    for engine in ENGINES {
        let project = site.project(engine, engine, "");
        let workspace = site.api.workspace(engine);
        project.run(&["output"]).succeeds().says("No outputs found");
        let mut file: Value = serde_json::from_str(&state_file("l", 9, &["a", "b"])).unwrap();
        file["outputs"] = json!({
            "list": {"value": ["é", 1.5, true], "type": ["tuple", ["string", "number", "bool"]]},
            "map": {"value": {"k": {"n": 1}}, "type": ["map", ["object", {"n": "number"}]]},
            "holes": {"value": {"none": null, "empty": []}, "type": ["object", {"none": "string", "empty": ["list", "string"]}]},
            "pass-word": {"value": "hunter2", "type": "string", "sensitive": true},
        });
        project.write("pushed.json", &file.to_string());
        project.run(&["state", "push", "pushed.json"]).succeeds();
        project.run(&["state", "rm", "terraform_data.b"]).succeeds();

        let shown: Value =
            serde_json::from_str(&project.run(&["output", "-json"]).succeeds().stdout).unwrap();
        for (name, output) in file["outputs"].as_object().unwrap() {
            assert_eq!(
                (&shown[name]["value"], &shown[name]["type"]),
                (&output["value"], &output["type"])
            );
        }
        project.run(&["output"]).succeeds().never_says("hunter2");
        let listed = site.api.get(&format!("workspaces/{workspace}/current-state-version-outputs"));
        assert!(!listed.is(200).text.contains("hunter2"));

        // A push into an empty workspace may have been given a lineage of its own.
        file["lineage"] = stamp(&site.api.current_state(&workspace).unwrap())["lineage"].take();
        file["serial"] = 20.into();
        file["resources"].as_array_mut().unwrap().pop();
        file["outputs"]["big"] = json!({"value": 9_007_199_254_740_993_u64, "type": "number"});
        project.write("pushed.json", &file.to_string());
        project.run(&["state", "push", "pushed.json"]).succeeds();
        project.run(&["output", "big"]).succeeds().says("9007199254740993");

        project.write("foreign.json", &state_file("other", 99, &[]));
        project.run(&["state", "push", "-force", "foreign.json"]).exits(1).says("lineage");
        project.run(&["state", "pull"]).succeeds().says("id-a").never_says("id-b");
        // After a refused write the CLIs leave their lock in place, on purpose.
        project.run(&["force-unlock", "-force", &format!("default/{engine}")]).succeeds();
        assert_eq!(site.api.lock_reason(&workspace), None);
    }
}

#[test]
fn an_applys_errored_state_is_the_one_that_was_set_aside() {
    let site = Site::without_agents(&[]);
    let (api, app) = (&site.api, site.api.workspace("app"));
    api.write_state(&app, &state_file("l", 1, &["a"]), false).is(200);
    let run = api.queue(&app, json!({"auto-apply": true}));
    site.pool_agent().claim(&run, "plan").finish();
    let job = api.with_token(&text(&site.pool_agent().claim(&run, "apply").job["token"]));
    let stray = state_file("another", 2, &["a", "b"]);
    job.write_state(&app, &stray, false).is(409);

    let path = format!("applies/{}/errored-state", run.replace("run-", "apply-"));
    assert_eq!(api.get(&path).is(200).text, stray);
    assert_eq!(api.get(&format!("workspaces/{app}")).attribute("resource-count"), 1);
}
