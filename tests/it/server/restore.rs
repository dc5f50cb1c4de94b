//! `outrider backup`, `outrider restore` and `outrider server --copy-from`.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use reqwest::Method;
use serde_json::json;

use super::harness::*;
use crate::support::{External, Finished, Launch, Scratch, eventually};

#[track_caller]
fn outrider(site: &Site, arguments: &str) -> Finished {
    let mut command = site.scratch.outrider();
    command
        .env("TFE_ADDRESS", &site.address)
        .env("TFE_TOKEN", ADMIN_TOKEN)
        .args(arguments.split(' '))
        .finish()
}

fn site() -> Site {
    Site::without_agents(&[("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN)])
}

/// Begins an apply in `workspace`, and returns its run and its agent.
fn applying(site: &Site, workspace: &str) -> (String, Agent) {
    let run = site.api.queue(workspace, json!({}));
    site.pool_agent().claim(&run, "plan").finish();
    site.api.act(&run, "apply").is(202);
    let agent = site.pool_agent().claim(&run, "apply");
    (run, agent)
}

fn apply(site: &Site, workspace: &str, serial: u64) -> String {
    let (state, (_, agent)) = (state_file("lineage", serial, &["a"]), applying(site, workspace));
    agent.write_state(&state, false).is(200);
    agent.finish();
    state
}

#[test]
fn a_restore_ends_open_runs_and_can_be_undone() {
    let site = site();
    let (api, app) = (&site.api, site.api.workspace("app"));
    let old = apply(&site, &app, 1);
    let confirmed = api.queue(&app, json!({}));
    site.pool_agent().claim(&confirmed, "plan").finish();
    api.act(&confirmed, "apply").is(202);
    outrider(&site, "backup old.tar").succeeds();
    assert_eq!(site.scratch.path("old.tar").metadata().unwrap().mode() & 0o777, 0o600);
    let (new, agent) =
        (state_file("lineage", 2, &["a", "b"]), site.pool_agent().claim(&confirmed, "apply"));
    agent.write_state(&new, false).is(200);
    agent.finish();
    let later = api.workspace("later");

    outrider(&site, "restore old.tar").exits(1).says("pass --yes");
    outrider(&site, "restore old.tar --yes --keep old.tar").exits(1).says("exists");
    outrider(&site, "restore old.tar --yes --keep new.tar").succeeds();
    assert_eq!(
        (api.current_state(&app), api.status(&confirmed)),
        (Some(old), "errored".to_owned())
    );
    api.get(&format!("workspaces/{later}")).is(404);
    site.pool_agent().poll(0).is(204);
    let count = |event: &str| api.audit_trail("").iter().filter(|it| *it == event).count();
    assert_eq!((count("admin site.restore"), count("admin workspace.create")), (1, 2));

    outrider(&site, "restore new.tar --yes").succeeds().says("replaced-");
    assert_eq!(
        (api.current_state(&app), api.status(&confirmed)),
        (Some(new), "applied".to_owned())
    );
    apply(&site, &app, 3);
}

#[test]
fn a_restore_replaces_nothing_that_it_should_not() {
    let (site, other) = (site(), site());
    let app = site.api.workspace("app");
    apply(&site, &app, 1);
    outrider(&site, "backup own.tar").succeeds();
    outrider(&other, "backup other.tar").succeeds();
    let (own, foreign) = (
        fs::read(site.scratch.path("own.tar")).unwrap(),
        fs::read(other.scratch.path("other.tar")).unwrap(),
    );
    let send = |query: &str, archive: &[u8]| {
        Reply::to(
            site.api.request(Method::POST, &format!("admin/restore{query}")).body(archive.to_vec()),
        )
    };
    let newest = apply(&site, &app, 2);

    send("", &foreign).is(422).says("--from-backup");
    for cut in [0, 700, own.len() / 2, own.len() - 3 * 512] {
        send("", &own[..cut]).is(422).says("not a whole backup");
        site.scratch.write("cut.tar", &own[..cut]);
        outrider(&site, "restore cut.tar --yes").exits(1).says("not a whole backup");
    }
    send("?replacing=other-states", &own).is(200).says("has stored a state since");
    let (_, agent) = applying(&site, &app);
    send("", &own).is(200).says("an apply is under way");
    agent.finish();
    assert_eq!(site.api.current_state(&app), Some(newest));
}

#[test]
fn damage_is_named_and_a_good_backup_mends_it() {
    let site = site();
    let app = site.api.workspace("app");
    let state = apply(&site, &app, 1);
    outrider(&site, "backup good.tar").succeeds();
    outrider(&site, "backup good.tar").exits(1).says("--overwrite");
    let mut flipped = fs::read(site.scratch.path("good.tar")).unwrap();
    flipped[20_000] ^= 1;
    site.scratch.write("flipped.tar", flipped);
    outrider(&site, "restore flipped.tar --yes --keep 1.tar").exits(1).says("database is damaged");

    site.blob_names().iter().for_each(|name| site.put_object(name, &[1; 100]));
    outrider(&site, "backup bad.tar").exits(1).says("cannot read the state of app");
    outrider(&site, "restore bad.tar --yes --keep 2.tar").exits(1).says("--force");
    site.api.post(&format!("workspaces/{app}/actions/lock"), json!({})).is(200);
    outrider(&site, "restore good.tar --yes --keep 3.tar").exits(1).says("admin has locked app");
    outrider(&site, "restore good.tar --yes --keep 4.tar --force").succeeds();
    outrider(&site, "restore bad.tar --yes --keep 5.tar").succeeds();
    assert_eq!(site.api.current_state(&app), Some(state));
}

#[test]
fn no_blob_is_deleted_while_a_backup_is_read() {
    let site = site();
    let (_, agent) = applying(&site, &site.api.workspace("app"));
    agent.write_state(&state_file("lineage", 1, &["a"]), true).is(200);
    let before = site.blob_names();
    // This keeps the backup waiting for its reader.
    site.put_object("blob-ballast", &vec![0; 48 << 20]);
    let mut backup = site.api.request(Method::POST, "admin/backup").send().unwrap();
    backup.read_exact(&mut [0; 2048]).unwrap();

    agent.write_state(&state_file("lineage", 2, &["a", "b"]), false).is(200);
    agent.finish();
    assert!(before.iter().all(|name| site.object(name).is_some()));
    drop(backup);
    eventually("the hold has ended", || {
        (site.sql("SELECT COUNT(*) FROM blob_holds") == "0").then_some(())
    });
}

#[test]
fn an_unpacked_backup_can_be_copied_into_empty_storage() {
    let site = site();
    let app = site.api.workspace("app");
    let state = apply(&site, &app, 1);
    let open = site.api.queue(&app, json!({}));
    outrider(&site, "backup site.tar").succeeds();
    site.scratch
        .command("tar")
        .args(["-xf", "site.tar", "--one-top-level=unpacked"])
        .finish()
        .succeeds();
    let mut copy = Site::stopped(Scratch::new(), Some(External::new().into()));
    let copy_from = |copy: &Site, folder| {
        copy.server_command().arg("--copy-from").arg(site.scratch.path(folder)).finish()
    };
    if site.external.is_none() {
        copy_from(&copy, "data").exits(1).says("another server is using it");
        copy_from(&copy, "unpacked").exits(1).says("is not the password");
        copy.set(
            "OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD",
            site.scratch.read("data/encryption.key").trim(),
        );
    }
    fs::rename(site.scratch.path("unpacked/end"), site.scratch.path("end")).unwrap();
    copy_from(&copy, "unpacked").exits(1).says("not a whole backup");
    site.scratch.write("unpacked/end", "");
    copy_from(&copy, "unpacked").succeeds().says("Settled");
    copy_from(&copy, "unpacked").exits(1).says("already belongs to an installation");
    copy.set("OUTRIDER_ADMIN_TOKEN", ADMIN_TOKEN);
    copy.resume();
    assert_eq!(copy.api.current_state(&app), Some(state));
    assert_eq!(copy.api.status(&open), "canceled");
    let mut on_backup = site.scratch.outrider();
    on_backup.args(["server", "--data-dir", "unpacked"]).finish().exits(1).says("--after-restore");
}
