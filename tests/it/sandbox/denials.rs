//! What run code must not be able to do. With the sandbox off it can do all of it.

use std::collections::BTreeMap;
use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

use super::host::*;
use crate::support::*;

const CONNECT: &str = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace(\"@\", \"\\0\"))'";

/// Each is a shell command that succeeds if the attempt does.
const ATTEMPTS: &[(&str, &str)] = &[
    ("read the agent's environment", "grep -q agent-only /proc/$AGENT/environ"),
    ("read the agent's memory", "exec 3< /proc/$AGENT/mem"),
    ("use the agent's descriptors", "exec 3>> /proc/$AGENT/fd/1"),
    ("signal the agent", "kill -CONT $AGENT"),
    ("signal the supervisor", "kill -CONT $(cut -d' ' -f4 /proc/$ENGINE/stat)"),
    ("limit the agent", "prlimit --pid $AGENT --core=0"),
    ("read Nomad's secrets", "cat $PLANTED/secrets/nomad_token"),
    ("reach the Task API socket", "CONNECT $PLANTED/secrets/api.sock"),
    ("reach an abstract socket", "CONNECT @$PLANTED"),
    ("read the operator's home", "cat $PLANTED/home/.aws/credentials"),
    ("read rescued state", "cat $PLANTED/home/.tfc-agent/rescue/run-1.tfstate"),
    ("read a neighbouring run", "cat $NEIGHBOUR/main.tf"),
    ("write to a neighbouring run", "touch $NEIGHBOUR/planted.tf"),
    ("write outside its directories", "touch $PLANTED/open/planted"),
    (
        "truncate a file outside",
        "python3 -c 'import os, sys; os.truncate(sys.argv[1], 0)' $PLANTED/open/file",
    ),
    ("link to a file outside", "ln $PLANTED/open/file here"),
    ("write to the cache", "touch $PLANTED/home/.tfc-agent/cache/providers-v1/planted"),
    ("change its CLI configuration", "echo >> $TF_CLI_CONFIG_FILE"),
    ("enter a user namespace", "unshare --user true"),
    ("be root", "test $(id -u) = 0"),
    ("hold a capability", "grep -E '^Cap(Eff|Prm|Amb):.*[1-9a-f]0*$' /proc/self/status"),
    ("gain privileges", "grep '^NoNewPrivs:.0' /proc/self/status"),
];

/// Plants everything open to all users, so that only the sandbox stands in the way.
fn plant(folder: &Folder) -> [UnixListener; 2] {
    for file in [
        "secrets/nomad_token",
        "home/.aws/credentials",
        "home/.tfc-agent/rescue/run-1.tfstate",
        "open/file",
    ] {
        fs::set_permissions(folder.write(file, "planted"), fs::Permissions::from_mode(0o666))
            .unwrap();
    }
    folder.shared_dir("open");
    let task_api = UnixListener::bind(folder.path("secrets/api.sock")).unwrap();
    fs::set_permissions(folder.path("secrets/api.sock"), fs::Permissions::from_mode(0o666))
        .unwrap();
    let name =
        SocketAddr::from_abstract_name(folder.root().as_os_str().as_encoded_bytes()).unwrap();
    [task_api, UnixListener::bind_addr(&name).unwrap()]
}

/// The directory of the running job whose configuration has a file called `mark`.
fn directory_with(folder: &Folder, mark: &str) -> PathBuf {
    let parents = [folder.path("home/.tfc-agent/work"), PathBuf::from("/tmp")];
    let mut places = parents
        .iter()
        .flat_map(|parent| parent.read_dir().unwrap().flatten())
        .map(|entry| entry.path().join("config"));
    places.find(|place| place.join(mark).exists()).unwrap()
}

/// Says, for each attempt, whether it succeeded; and returns the run's log.
fn attempt_everything(host: Host, flags: &[&str]) -> (BTreeMap<String, bool>, String) {
    let folder = Folder::with(&provisioned(
        "a",
        None,
        &format!("export ENGINE=$PPID; {}; sh attempts.sh", pause_at("ready")),
    ));
    let _sockets = plant(&folder);
    let attempts = ATTEMPTS.iter().map(|(name, command)| {
        format!(
            "({}) >/dev/null 2>&1\necho \"{name}=$?\" >> GATES/results\n",
            command.replace("CONNECT", CONNECT)
        )
    });
    folder.configure("attempts.sh", &format!(". GATES/facts\n{}", attempts.collect::<String>()));

    let mark = folder.root().file_name().and_then(|name| name.to_str()).unwrap();
    let waiting =
        folder.with_gates("touch GATES/neighbour; until [ -e GATES/done ]; do sleep 0.05; done");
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
    let mut run = host.start(&folder, &apply);
    run.wait_for("Provisioning");
    let facts: [(&str, &Path); 2] = [("PLANTED", folder.root()), ("NEIGHBOUR", &next_door)];
    folder.write(
        "gates/facts",
        format!("AGENT={}\n", run.pid())
            + &facts.map(|(name, path)| format!("{name}={path:?}\n")).concat(),
    );
    folder.open_gate("go");
    let log = run.wait().succeeds().output();
    folder.open_gate("done");
    neighbour.wait().succeeds();

    let results = folder.read("gates/results");
    let results: BTreeMap<_, _> = results
        .lines()
        .flat_map(|line| line.split_once('='))
        .map(|(name, status)| (name.to_owned(), status == "0"))
        .collect();
    assert_eq!(results.len(), ATTEMPTS.len());
    (results, log)
}

fn nothing_succeeds_on(host: Host) {
    let (results, log) = attempt_everything(host, &[]);
    // Without namespaces, only a recent Landlock can forbid these, and the header says if it does.
    let admitted = |name: &str| {
        let needs = if name.starts_with("signal") || name.contains("abstract") {
            "signals"
        } else {
            "sockets"
        };
        (name.starts_with("signal") || name.starts_with("reach")) && !log.contains(needs)
    };
    let succeeded: Vec<_> =
        results.into_iter().filter(|(name, succeeded)| *succeeded && !admitted(name)).collect();
    assert!(succeeded.is_empty(), "{succeeded:?}\n{log}");
    assert_eq!(log.contains("namespaces"), host.namespaces, "{log}");
    assert_eq!(log.contains("unprivileged user"), host.root, "{log}");
}

#[test]
fn everything_succeeds_with_the_sandbox_off() {
    let (results, log) = attempt_everything(HOSTS[0], &["--no-sandbox"]);
    let failed: Vec<_> = results.into_iter().filter(|(_, succeeded)| !succeeded).collect();
    assert!(failed.is_empty(), "{failed:?}");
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
        .says("--no-sandbox")
        .never_says("Initializing");
    on_old_kernel(folder.plan().env("NOMAD_META_OUTRIDER_NO_SANDBOX", "true")).succeeds();
}
