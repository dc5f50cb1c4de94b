//! Nodes that lack something: a good Landlock, programs in `/tmp`, or a rescue directory.

use std::process::Command;

use super::host::*;
use super::surroundings::apply_alone;
use crate::support::*;

const RENAME: &str =
    "mkdir a b && touch a/file && python3 -c 'import os; os.rename(\"a/file\", \"b/file\")'";

/// `command` inside `wrapper`, whose last word is followed by the program.
fn inside(wrapper: &[&str], command: &Command) -> Command {
    let mut wrapped = clean_command(wrapper[0]);
    wrapped.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    wrapped.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped.current_dir(command.get_current_dir().unwrap());
    wrapped
}

/// The agent is told that the kernel's Landlock is the first, and builds the rules of that version.
#[test]
fn on_landlock_1_a_rename_works_with_namespaces_and_is_explained_without() {
    let run = |calls: &[libc::c_long], flags: &[&str]| {
        let folder = Folder::with(&provisioned("a", None, RENAME));
        place_programs(&folder);
        let strace = ["strace", "-o", "/dev/null", "-e", "inject=landlock_create_ruleset:retval=1"];
        start_without(calls, &mut inside(&strace, apply_alone(&folder).args(flags))).wait()
    };
    run(&[], &[]).succeeds().says("Sandbox: seccomp").says("namespaces");
    run(&[libc::SYS_unshare], &[]).exits(1).says("Landlock 1 (files)").says("lets no file move");
    run(&[libc::SYS_unshare], &["--landlock-optional"])
        .succeeds()
        .says("only file modes keep run code");
}

#[test]
fn providers_start_where_tmp_allows_no_programs() {
    let outputs =
        "resource \"random_id\" \"a\" { byte_length = 1 }\noutput \"here\" { value = path.cwd }\n";
    let folder = Folder::with(outputs);
    // The test's own folder and the tools are mounted again, since they may lie in /tmp.
    let script = r#"set -e; mount --rbind /tmp /tmp; mount -o remount,bind,noexec /tmp
        for kept in "$PWD" "$TOOLS" "$PROGRAM"; do mount --bind "$kept" "$kept"; mount -o remount,bind,exec "$kept"; done
        cd "$PWD"; exec "$0" "$@""#;
    let mut apply = apply_alone(&folder);
    apply.env("TOOLS", tools()).args(["--data-dir", "data"]);
    // The agent may not make namespaces of its own, as in a container.
    let wrapper =
        ["unshare", "--mount", "sh", "-c", script, "setpriv", "--bounding-set=-sys_admin"];
    apply.env("PROGRAM", binary());
    let mirror = folder.shared_dir("mirror/registry.terraform.io/hashicorp");
    folder
        .command("cp")
        .arg("-rL")
        .arg(tools().join("plugins/registry.terraform.io/hashicorp/random"))
        .arg(mirror)
        .finish()
        .succeeds();
    folder.write(
        "home/.terraformrc",
        format!(
            "provider_installation {{\n filesystem_mirror {{ path = {:?} }}\n}}\n",
            folder.path("mirror")
        ),
    );
    let applied =
        inside(&wrapper, &apply).finish().succeeds().says("Landlock").never_says("namespaces");
    applied.says("1 added").says("here = \"/tmp/outrider-").never_says("noexec");
}

#[test]
fn a_denial_gets_a_note_that_says_how_to_grant_more() {
    let folder = Folder::with(&provisioned("a", None, "touch /var/tmp/denied"));
    let denied = HOSTS[2].start(&folder, &apply_alone(&folder)).wait().exits(1);
    denied.says("note: the sandbox may have denied that").says("OUTRIDER_ALLOW_WRITE");
    let folder = Folder::with(&provisioned("a", None, "false"));
    folder.apply().finish().exits(1).never_says("the sandbox may");
}

#[test]
fn an_apply_does_not_start_without_the_rescue_directory_that_was_named() {
    let folder = Folder::with(&provisioned("a", None, "echo it-$((1))-ran"));
    folder.write("file", "");
    let refused = folder.apply().args(["--rescue-dir", "file/rescue"]).finish().exits(1);
    refused
        .says("state cannot be rescued to")
        .says("the apply was not started")
        .never_says("it-1-ran");
    let mut check = folder.outrider();
    check
        .args(["agent", "--check", "--rescue-dir", "file/rescue"])
        .finish()
        .exits(1)
        .says("ok      Sandbox: Landlock")
        .says("FAILED  state cannot");
}
