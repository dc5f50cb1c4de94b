//! The server on a small tmpfs, in a mount namespace that only it can see.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;

use super::harness::*;
use super::leases::applying;
use crate::support::{binary, eventually};

/// Restarts the server on a disk of 8 MiB, and returns a path on that disk.
fn move_to_small_disk(site: &mut Site) -> PathBuf {
    let script =
        "mount -t tmpfs -o size=8m,mode=700 none \"$OUTRIDER_DATA_DIR\" && exec \"$0\" server";
    let mut command = site.scratch.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(binary());
    command.envs(site.server_command().get_envs().filter_map(|(name, value)| Some((name, value?))));
    site.resume_with(&mut command);
    format!("/proc/{}/root{}/ballast", site.server().pid(), site.data_dir().display()).into()
}

#[test]
fn a_full_disk_is_a_clear_error_that_corrupts_nothing_and_expires_nobody() {
    let mut site = Site::without_agents(&[("OUTRIDER_LEASE", "4s")]);
    let ballast = move_to_small_disk(&mut site);
    let project = site.project("terraform", "other", "");
    let (workspace, run, agent) = applying(&site, "app");
    let [first, second] = [1, 2].map(|serial| state_file("l", serial, &["a"]));
    agent.write_state(&first, true).is(200);
    let heart = agent.clone();
    let beats = move || heart.status(json!({"status": "busy"}), 1).status == 200;
    let is_filled = Arc::new(AtomicBool::new(false));
    // Heartbeats go on until the ballast makes them fail. One that fails earlier, while an upload
    // fills the disk for a moment, does not count.
    let heart = std::thread::spawn({
        let is_filled = is_filled.clone();
        move || {
            while !is_filled.load(SeqCst) {
                beats();
            }
            while beats() {}
        }
    });

    let huge = state_file("l", 2, &[&"r".repeat(12 << 20)]);
    agent.write_state(&huge, true).is(507).says("disk is full");
    let noise: String = (0..500_000).map(|_| format!("{:x}", rand::random::<u128>())).collect();
    project.write("noise", &noise);
    project.run(&["plan"]).exits(1).says("the upload failed").says("disk is full");

    let upload = agent
        .run_api()
        .announce(&workspace, stamp(&second))
        .is(201)
        .attribute("hosted-state-upload-url");
    assert!(fs::write(&ballast, vec![1; 8 << 20]).is_err());
    is_filled.store(true, SeqCst);
    heart.join().unwrap();
    site.api.upload(&upload, second.clone()).is(507).says("free space");
    agent.log(Some(0), &"x".repeat(200_000)).is(507).says("disk is full");
    agent.journal(0, &"x".repeat(200_000)).is(507).says("disk is full");
    agent.report("finished", None, json!({})).is(507);
    project.run(&["plan"]).exits(1).says("disk is full");
    // The disk stays full for longer than the lease, which no heartbeat can renew meanwhile.
    for _ in 0..5 {
        agent.heartbeat().is(507);
        std::thread::sleep(Duration::from_secs(1));
    }
    assert_eq!(site.api.current_state(&workspace).unwrap(), first);
    let logged = |site: &mut Site| site.server().output().matches("server: applied").count();
    assert_eq!(logged(&mut site), 0);

    fs::remove_file(&ballast).unwrap();
    // The server looks for expired leases every second, and gets its chance to end this one.
    std::thread::sleep(Duration::from_millis(1500));
    agent.heartbeat().is(200);
    site.api.upload(&upload, second.clone()).is(200);
    agent.log(Some(0), "whole\n").is(200);
    agent.journal(0, "record").is(200);
    agent.finish();
    assert_eq!(site.api.status(&run), "applied");
    eventually("the end is logged once", || (logged(&mut site) == 1).then_some(()));
    site.api.log(&run, "apply").says("\n\nwhole\n\x03");
    assert_eq!(site.api.states(&workspace, "finalized"), [second]);
    let blobs = || fs::read_dir(ballast.with_file_name("blobs")).unwrap().count();
    eventually("the archive, the state and the mark are left", || (blobs() == 3).then_some(()));
}
