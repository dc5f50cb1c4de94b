//! The backup and the restore of `docs/guides/backup.md`, made while the server works.

use std::sync::Arc;

use serde_json::json;

use super::harness::*;
use super::journals::journal_size;
use crate::support::{External, Launch, Scratch};

/// A stopped site whose database is a copy of that of `live`.
fn copy_database(live: &Site) -> Site {
    let copy =
        Site::stopped(Scratch::new(), live.external.as_ref().map(|_| External::new().into()));
    match copy.external.as_ref().map(Arc::as_ref) {
        Some(External { database, .. }) => {
            let file = live.scratch.path("outrider.dump");
            let mut dump = live.external().database.client("pg_dump");
            dump.args(["--format=custom", "--file"]).arg(&file).finish().succeeds();
            let mut restore = database.client("pg_restore");
            restore.args(["--no-owner", "--role", &database.name]).arg(&file).finish().succeeds();
        }
        None => {
            copy.scratch.write("data/encryption.key", live.scratch.read("data/encryption.key"));
            live.sql(&format!("VACUUM INTO '{}/outrider.db'", copy.data_dir().display()));
        }
    }
    copy
}

#[test]
fn a_backup_from_the_middle_of_an_apply_restores_and_applies_nothing_again() {
    let settings = [("OUTRIDER_DELETION_DELAY", "1h"), ("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN)];
    let live = Site::without_agents(&settings);
    let [busy, next, calm] = ["busy", "next", "calm"].map(|name| live.api.workspace(name));
    let planned = |workspace| {
        let run = live.api.queue(workspace, json!({}));
        live.pool_agent().claim(&run, "plan").finish();
        run
    };
    let [applying, confirmed, unconfirmed] = [&busy, &next, &calm].map(|each| planned(each));
    let behind = live.api.queue(&calm, json!({}));
    live.api.act(&applying, "apply").is(202);
    let agent = live.pool_agent().claim(&applying, "apply");
    live.api.act(&confirmed, "apply").is(202);
    let checkpoint = state_file("lineage", 1, &["a"]);
    agent.log(Some(0), "the engine's words\n").is(200);
    agent.write_state(&checkpoint, true).is(200);
    agent.journal(0, "record").is(200);

    let mut restored = copy_database(&live);
    // This state replaces the checkpoint that the copied database refers to.
    agent.write_state(&state_file("lineage", 2, &["a", "b"]), false).is(200);
    agent.finish();
    let copy_object = |name: &String| restored.put_object(name, &live.object(name).unwrap());
    let settle = || restored.server_command().arg("--after-restore").finish();
    settle().exits(1).says("is not where this database's states are");
    live.object_names().iter().filter(|name| !name.starts_with("blob-")).for_each(copy_object);
    let settled = settle().exits(1).says("cannot read the state of default/busy");
    settled.says("ended 4 open runs in 3 workspaces");
    live.blob_names().iter().for_each(copy_object);
    let name = restored.external.as_ref().map_or("data/outrider.db", |it| &it.database.name);
    let settled = settle().succeeds();
    assert!(settled.says("all 1 current states can be read").stdout.contains(name));

    restored.set("TFE_RUN_PIPELINE_DRIVER", "none");
    restored.set("OUTRIDER_POOL_TOKEN", POOL_TOKEN);
    restored.resume();
    let api = &restored.api;
    assert_eq!(api.current_state(&busy), Some(checkpoint));
    api.log(&applying, "apply").says("the engine's words");
    let statuses = [&applying, &confirmed, &unconfirmed, &behind].map(|run| api.status(run));
    assert_eq!(statuses, ["errored", "errored", "discarded", "canceled"]);
    for workspace in [&busy, &next] {
        assert!(api.lock_reason(workspace).unwrap().contains("restored from a backup"));
    }
    // The second journal is open, so that an agent can still bring it from its node.
    assert_eq!([&applying, &confirmed].map(|run| journal_size(&restored, run)), [Some(6), Some(0)]);
    restored.pool_agent().poll(0).is(204);
    let fresh = api.queue(&calm, json!({}));
    restored.pool_agent().claim(&fresh, "plan").finish();
}

#[test]
fn after_a_restore_no_database_is_made() {
    let nothing = Site::without_agents(&[]).external.as_ref().map(|_| External::new().into());
    let site = Site::stopped(Scratch::new(), nothing);
    let name = site.external.as_ref().map_or("data/outrider.db", |it| &it.database.name);
    for _ in 0..2 {
        let refused = site.server_command().arg("--after-restore").finish().exits(1);
        refused.says(name).says("is missing or empty").says("the server's own settings");
    }
    assert!(!site.data_dir().exists());

    let without_settings = site.scratch.outrider().args(["server", "--after-restore"]).finish();
    without_settings.exits(1).says(".outrider/outrider.db` is missing");
    assert!(!site.scratch.path("home/.outrider").exists());
}
