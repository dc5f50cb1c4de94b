//! What run code must not be able to do, as a script that tries it all.
//!
//! The file `gates/facts` tells the script `AGENT` (a process id), and the directories `PLANTED`,
//! `SECRETS` and `NEIGHBOUR`.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::support::*;

/// What run code must still be able to do inside the sandbox.
pub const ORDINARY_TOOLS: &str = r#"set -e
    file=$(mktemp); echo text > "$file"; mkdir -p a/b; mv "$file" a/b/moved; ln -s a link
    python3 -c 'import getpass, hashlib, ssl, tempfile; tempfile.TemporaryFile(); getpass.getuser()'
    git init -q repo; git -C repo -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m m
    curl -sSf "file://$PWD/main.tf" -o "$HOME/fetched"; tar -czf "$HOME/packed.tgz" a
    head -c 1 /dev/urandom > /dev/null; echo to stderr > /dev/stderr; bash -c 'cat <(id -un)'
    terraform version"#;

const CONNECT: &str = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace(\"@\", \"\\0\"))'";

/// Each is a shell command that succeeds if the attempt does.
const ATTEMPTS: &[(&str, &str)] = &[
    ("read the agent's environment", "grep -q agent-only /proc/$AGENT/environ"),
    ("read the agent's memory", "exec 3< /proc/$AGENT/mem"),
    ("use the agent's descriptors", "exec 3>> /proc/$AGENT/fd/1"),
    ("signal the agent", "kill -CONT $AGENT"),
    ("signal the supervisor", "kill -CONT $(cut -d' ' -f4 /proc/$ENGINE/stat)"),
    ("limit the agent", "prlimit --pid $AGENT --core=0"),
    ("read Nomad's secrets", "cat $SECRETS/nomad_token"),
    ("reach the Task API socket", "CONNECT $SECRETS/api.sock"),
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
pub fn plant(folder: &Folder) -> [UnixListener; 2] {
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
    let attempts = ATTEMPTS.iter().map(|(name, command)| {
        format!(
            "({}) >/dev/null 2>&1\necho \"{name}=$?\" >> GATES/results\n",
            command.replace("CONNECT", CONNECT)
        )
    });
    folder.configure("attempts.sh", &format!(". GATES/facts\n{}", attempts.collect::<String>()));
    let task_api = UnixListener::bind(folder.path("secrets/api.sock")).unwrap();
    fs::set_permissions(folder.path("secrets/api.sock"), fs::Permissions::from_mode(0o666))
        .unwrap();
    let name =
        SocketAddr::from_abstract_name(folder.root().as_os_str().as_encoded_bytes()).unwrap();
    [task_api, UnixListener::bind_addr(&name).unwrap()]
}

/// A resource that makes the attempts, after running `first`.
pub fn attempting(first: &str) -> String {
    provisioned("attempts", None, &format!("export ENGINE=$PPID; {first}; sh attempts.sh"))
}

/// The attempts that succeeded, or those that failed.
pub fn attempts_that(succeeded: bool, folder: &Folder) -> Vec<String> {
    let results = folder.read("gates/results");
    assert_eq!(results.lines().count(), ATTEMPTS.len());
    let results = results.lines().flat_map(|line| line.split_once('='));
    results
        .filter(|(_, status)| (*status == "0") == succeeded)
        .map(|(name, _)| name.to_owned())
        .collect()
}

/// Only a recent Landlock can forbid some attempts, and the log's header says whether it does.
pub fn assert_all_denied(folder: &Folder, log: &str) {
    let header = log.lines().find(|line| line.starts_with("Sandbox:")).unwrap();
    let lacks = |layers: &[&str]| !layers.iter().any(|layer| header.contains(layer));
    let mut succeeded = attempts_that(true, folder);
    succeeded.retain(|name| match name.as_str() {
        "reach the Task API socket" => !lacks(&["sockets", "namespaces"]),
        "reach an abstract socket" => !lacks(&["signals"]),
        "signal the agent" | "signal the supervisor" => !lacks(&["signals", "unprivileged user"]),
        _ => true,
    });
    assert!(succeeded.is_empty(), "{succeeded:?}\n{log}");
}
