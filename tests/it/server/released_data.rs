//! What the released build stored still opens, and its saved plan applies (`tests/released`).

use std::path::PathBuf;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::harness::*;
use super::pages::read_until;
use crate::support::{External, Launch, Scratch, clean_command, eventually, repository, tools};

/// No other version applies the saved plan.
const ENGINE: &str = "OpenTofu v1.11.5\n";

fn engine() -> PathBuf {
    let is_right = |program: &PathBuf| {
        program.exists() && clean_command(program).arg("version").finish().stdout.contains(ENGINE)
    };
    let programs = ["tofu", "tofu-oldest"].map(|name| tools().join("bin").join(name));
    let program = programs.into_iter().find(is_right);
    program.expect("the plan's engine is missing: run scripts/test").canonicalize().unwrap()
}

fn unpack(site: &Site, archive: &str, to: &str) {
    let mut tar = site.scratch.command("tar");
    tar.arg("-xf").arg(repository().join("tests/released").join(archive));
    tar.args(["--no-same-owner", "-C"]).arg(site.scratch.shared_dir(to)).finish().succeeds();
}

#[test]
fn a_data_directory_opens_and_its_saved_plan_applies() {
    let site = Site::stopped(Scratch::new(), None);
    unpack(&site, "data-dir.tar.gz", "data");
    carry_on(site);
}

#[test]
fn a_postgres_dump_opens_and_its_saved_plan_applies() {
    let site = Site::stopped(Scratch::new(), Some(External::new().into()));
    let mut gunzip = site.scratch.command("gzip");
    gunzip.arg("-dc").arg(repository().join("tests/released/postgres.sql.gz"));
    let (dump, database) = (gunzip.finish().succeeds().stdout, &site.external().database);
    let dump = site.scratch.write("dump.sql", format!("SET ROLE {};\n{dump}", database.name));
    let mut restore = database.client("psql");
    restore.args(["--set", "ON_ERROR_STOP=1", "--file"]).arg(dump).finish().succeeds();
    unpack(&site, "postgres-blobs.tar.gz", "blobs");
    for blob in site.scratch.path("blobs").read_dir().unwrap().flatten() {
        site.put_object(blob.file_name().to_str().unwrap(), &std::fs::read(blob.path()).unwrap());
    }
    carry_on(site);
}

fn resources(state: &str) -> Vec<String> {
    let state: Value = serde_json::from_str(state).unwrap();
    let input = |resource: &Value| text(&resource["instances"][0]["attributes"]["input"]["value"]);
    state["resources"].as_array().unwrap().iter().map(input).collect()
}

fn carry_on(mut site: Site) {
    // The data gets older, so the plan's expiry moves a thousand years on, and nothing is deleted.
    site.sql(
        r#"UPDATE runs SET deadline = deadline + 31556952000000,
           body = REPLACE(body, '"confirm_by":"2', '"confirm_by":"3') WHERE deadline IS NOT NULL"#,
    );
    site.set("OUTRIDER_LOG_RETENTION", "forever");
    site.set("OUTRIDER_CONFIGURATION_RETENTION", "forever");
    site.set("OUTRIDER_ENGINE", engine().to_str().unwrap());
    site.resume();
    let api = &site.api;
    assert_eq!(api.token, ADMIN_TOKEN);
    let workspace = api.get("organizations/default/workspaces/app").is(200).says("kept").id();
    api.get("admin/users/reader").is(200);
    api.get("organizations/default/agent-pools").is(200).says("spare");
    assert!(api.audit_trail("").contains(&"admin workspace.create".to_owned()));
    let history: Vec<_> =
        api.states(&workspace, "finalized").iter().map(|it| resources(it)).collect();
    assert_eq!(history, [vec!["north-first", "north-second"], vec!["north-first"]]);
    let count = || api.get(&format!("workspaces/{workspace}")).attribute("resource-count").as_u64();
    assert_eq!(eventually("the stored state's resources are counted", count), 2);
    let newest = api.new_configuration(&workspace).is(201).id();
    let uploads = api.get(&format!("workspaces/{workspace}/configuration-versions")).is(200).json();
    assert_eq!(uploads["data"][0]["id"], newest);
    assert_eq!(uploads["data"][1]["attributes"]["status"], "uploaded");
    let [saved, applied, _] = <[String; 3]>::try_from(api.runs(&workspace)).unwrap();
    let listed = |query: &str| api.get(&format!("organizations/default/{query}")).is(200);
    listed("workspaces?filter[current-run][status]=planned_and_saved").says(&workspace);
    let saved_plans = listed("runs?filter[operation]=save_plan&filter[agent_pool_names]=default");
    assert_eq!(saved_plans.says(&saved).each("status"), ["planned_and_saved"]);
    let by_admin = listed("runs?filter[status]=applied&search[user]=ADMIN");
    assert_eq!(by_admin.says(&applied).each("status"), ["applied", "applied"]);
    api.log(&applied, "apply").says("second was given ***");
    api.log(&saved, "plan").says("1 to add");
    let plan = text(&api.run(&saved).json()["data"]["relationships"]["plan"]["data"]["id"]);
    api.get(&format!("plans/{plan}/json-output")).is(200).says("north-third");
    let page = Visitor::signed_in(&site.address, ADMIN_TOKEN);
    // The page of an open run does not end.
    read_until(&mut page.open(&format!("app/default/app/runs/{saved}")), "terraform_data.third");

    api.act(&saved, "apply").is(202);
    if cfg!(target_arch = "x86_64") {
        api.await_status(&saved, "applied");
        api.log(&saved, "apply").says("third was given ***");
    } else {
        // A plan is applied on the platform that made it, and on no other.
        api.await_status(&saved, "errored").says("linux_amd64");
    }

    // A new run takes the stored configuration and the stored secrets.
    let request = json!({"data": {
        "attributes": {"auto-apply": true, "replace-addrs": ["terraform_data.first"]},
        "relationships": {"workspace": {"data": {"id": workspace}}},
    }});
    let run = api.post("runs", request).is(201).id();
    api.await_status(&run, "applied");
    let state = api.current_state(&workspace).unwrap();
    assert_eq!(resources(&state), ["north-first", "north-second", "north-third"]);
    assert!(state.contains(&hex::encode(Sha256::digest("the-stored-password"))), "{state}");
}
