//! The attempts of run code, on each kind of host. With the sandbox off they all succeed.

use std::path::{Path, PathBuf};

use super::attempts::*;
use super::host::*;
use crate::support::*;

/// The directory of the running job whose configuration has a file called `mark`.
fn directory_with(folder: &Folder, mark: &str) -> PathBuf {
    let parents = [folder.path("home/.tfc-agent/work"), PathBuf::from("/tmp")];
    let mut places = parents
        .iter()
        .flat_map(|parent| parent.read_dir().unwrap().flatten())
        .map(|entry| entry.path().join("config"));
    places.find(|place| place.join(mark).exists()).unwrap()
}

/// Makes every attempt in a run on `host`, and returns the run's folder and its log.
fn attempt_everything(host: Host, flags: &[&str]) -> (Folder, String) {
    attempt_everything_without(&[], host, flags)
}

fn attempt_everything_without(
    calls: &[libc::c_long],
    host: Host,
    flags: &[&str],
) -> (Folder, String) {
    let folder = Folder::with(&attempting(&pause_at("ready")));
    let _sockets = plant(&folder);

    let mark = folder.root().file_name().and_then(|name| name.to_str()).unwrap();
    let waiting =
        folder.with_gates(&format!("touch GATES/neighbour; {}", shell_until("[ -e GATES/done ]")));
    folder.write(&format!("app/next door/{mark}"), "");
    folder.write("app/next door/main.tf", provisioned("a", None, &waiting));
    let mut neighbour = host.start(
        &folder,
        folder.outrider().args(["run", "app/next door", "--apply", "--allow-write", "gates"]),
    );
    neighbour.wait_for("Provisioning");
    let next_door = directory_with(&folder, mark);

    let mut apply = folder.apply();
    apply
        .args(flags)
        .env("TFC_AGENT_TOKEN", "agent-only")
        .env("NOMAD_SECRETS_DIR", folder.path("secrets"));
    let mut run = host.start_without(calls, &folder, &apply);
    run.wait_for("Provisioning");
    let facts: [(&str, &Path); 3] = [
        ("SECRETS", &folder.path("secrets")),
        ("PLANTED", folder.root()),
        ("NEIGHBOUR", &next_door),
    ];
    folder.write(
        "gates/facts",
        format!("AGENT={}\n", run.pid())
            + &facts.map(|(name, path)| format!("{name}={path:?}\n")).concat(),
    );
    folder.open_gate("go");
    let log = run.wait().succeeds().output();
    folder.open_gate("done");
    neighbour.wait().succeeds();

    (folder, log)
}

fn nothing_succeeds_on(host: Host) {
    let (folder, log) = attempt_everything(host, &[]);
    assert_all_denied(&folder, &log);
    assert_eq!(log.contains("namespaces"), host.namespaces, "{log}");
    assert_eq!(log.contains("unprivileged user"), host.root, "{log}");
}

#[test]
fn everything_succeeds_with_the_sandbox_off() {
    let (folder, log) = attempt_everything(HOSTS[0], &["--no-sandbox"]);
    assert_eq!(attempts_that(false, &folder), [""; 0]);
    assert!(log.contains("Sandbox: off"));
}

#[test]
fn nothing_succeeds_under_root() {
    nothing_succeeds_on(HOSTS[0]);
}

#[test]
fn nothing_succeeds_under_an_ordinary_user() {
    nothing_succeeds_on(HOSTS[1]);
}

#[test]
fn nothing_succeeds_under_root_without_namespaces() {
    nothing_succeeds_on(HOSTS[2]);
}

#[test]
fn nothing_succeeds_under_an_ordinary_user_without_namespaces() {
    nothing_succeeds_on(HOSTS[3]);
}

#[test]
fn without_landlock_nothing_runs_unless_the_operator_says_so() {
    let folder = Folder::with(&provisioned("a", None, "true"));
    let on_old_kernel = |command: &mut std::process::Command| {
        start_without(&[libc::SYS_landlock_create_ruleset], command).wait()
    };
    on_old_kernel(&mut folder.plan())
        .exits(1)
        .says("cannot confine")
        .says("--landlock-optional")
        .never_says("Initializing");
    on_old_kernel(folder.plan().env("NOMAD_META_OUTRIDER_NO_SANDBOX", "true")).succeeds();
}

#[test]
fn without_landlock_the_other_layers_can_be_kept() {
    for host in &HOSTS[..2] {
        let (folder, log) = attempt_everything_without(
            &[libc::SYS_landlock_create_ruleset],
            *host,
            &["--landlock-optional"],
        );
        assert!(log.contains("Sandbox: seccomp, no new privileges"), "{log}");
        // As an ordinary user, only Landlock keeps run code from signalling its own supervisor.
        assert_all_denied(&folder, &log);
    }
}

#[test]
fn without_landlock_and_namespaces_the_agents_files_have_to_be_closed_to_the_run() {
    let folder = Folder::with(&provisioned("a", None, "true"));
    let plan = || {
        let mut plan = folder.plan();
        plan.arg("--landlock-optional").env("OUTRIDER_RESCUE_DIR", folder.path("open/rescue"));
        start_without(&[libc::SYS_landlock_create_ruleset, libc::SYS_mount_setattr], &mut plan)
            .wait()
    };
    plan().succeeds().says("only file modes keep run code");
    folder.shared_dir("open");
    std::os::unix::fs::chown(folder.path("open"), Some(65534), None).unwrap();
    plan().exits(1).says("run code could write to").never_says("Initializing");
}
