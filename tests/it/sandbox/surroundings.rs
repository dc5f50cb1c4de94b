//! What programs expect of any machine: an account, a terminal, and files that stay where they were put.

use super::host::*;
use crate::support::*;

const ON_A_TERMINAL: &str = "script -qec 'test -t 0 && echo on a terminal > /dev/tty' /dev/null";

/// `outrider run --apply` in a workspace that no other test has, and so at a path of its own.
pub fn apply_alone(folder: &Folder) -> std::process::Command {
    let workspace = folder.root().file_name().unwrap().to_str().unwrap();
    let data =
        serde_json::json!({"run_id": "r", "organization_name": "o", "workspace_name": workspace});
    folder.write("job.json", serde_json::json!({"type": "plan", "data": data}).to_string());
    let mut apply = folder.apply();
    apply.args(["--job", "job.json"]);
    apply
}

#[test]
fn with_namespaces_the_run_has_an_account_a_terminal_and_var_tmp() {
    let script = format!(
        r#"set -ex
        test "$USER $LOGNAME" = "$(id -un) $(id -un)"; id -gn; id root
        test "$(eval echo "~$USER")" = "$HOME"
        mkdir ~/.ssh; printf 'Host short\n  HostName long.invalid\n' > ~/.ssh/config
        ssh -G short | grep -x 'hostname long.invalid'
        eval "$GIT_SSH_COMMAND -G short" | grep -x 'hostname long.invalid'
        test "$(ls /dev/pts)" = ptmx; {ON_A_TERMINAL}
        test -z "$(ls -A /var/tmp)"; touch /var/tmp/file"#
    );
    let unlisted = ["--run-as", "4321:4321"];
    for (host, flags) in [(HOSTS[0], &[][..]), (HOSTS[0], &unlisted[..]), (HOSTS[1], &[][..])] {
        let folder = Folder::with(&provisioned("a", None, &script));
        host.start(&folder, folder.apply().args(flags)).wait().succeeds().says("on a terminal");
    }
}

#[test]
fn without_namespaces_a_terminal_takes_a_grant() {
    let script = format!("test \"$USER\" = \"$(id -un)\" && {ON_A_TERMINAL}");
    let folder = Folder::with(&provisioned("a", None, &script));
    let mut apply = apply_alone(&folder);
    HOSTS[2].start(&folder, &apply).wait().exits(1).says("Permission denied");
    apply.args(["--allow-write", "/dev/pts"]);
    HOSTS[2].start(&folder, &apply).wait().succeeds().says("on a terminal");
}

#[test]
fn the_apply_finds_and_can_change_what_the_plan_left_on_every_host() {
    for host in HOSTS {
        let places = if host.namespaces { "$HOME $TMPDIR /tmp /var/tmp" } else { "$HOME $TMPDIR" };
        let check = format!(
            "set -ex; for place in {places}; do cd $place; ./built/tool; echo >> note; \
             test $(stat -c %a built) = 555; done; cat ~/.granted/file"
        );
        let folder = Folder::with(&provisioned("a", None, &check));
        folder.write("home/.granted/file", "");
        folder.hook(
            "pre-plan",
            &format!(
                "set -e; for place in {places}; do cd $place; mkdir built; echo true > built/tool\n\
                 chmod 555 built/tool built; touch note closed; chmod 0 closed; mkfifo pipe; done\n\
                 truncate -s 2G ~/huge"
            ),
        );
        let mut apply = apply_alone(&folder);
        apply.arg("--allow-read=~/.granted");
        host.start(&folder, &apply).wait().succeeds().says("home/huge`: at most 1 GiB");
    }
}
