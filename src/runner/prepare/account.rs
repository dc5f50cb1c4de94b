//! The run's user, as programs look it up. `ssh` and Ansible take the home directory from the
//! password file, whatever `HOME` says.

use rustix::process::{getegid, geteuid};

use super::path_grants::PathGrants;
use crate::problem::Result;
use crate::runner::environment::Variables;
use crate::runner::workdir::files::write_private;
use crate::runner::workdir::{HOME, Workdir, input};
use crate::sandbox::{Layers, User};

/// The name of a user or group that the node's files do not list.
const FALLBACK_NAME: &str = "outrider";
const SHELL: &str = "/bin/sh";

/// Returns the variables that name the user. With namespaces, also shows the run a password file in
/// which that user has the run's home and a shell.
pub fn set_up(workdir: &Workdir, layers: Layers, grants: &mut PathGrants<'_>) -> Result<Variables> {
    let User { uid, gid } =
        layers.user.unwrap_or(User { uid: geteuid().as_raw(), gid: getegid().as_raw() });
    let users = read_table("passwd");
    let name = name_of(uid, &users).unwrap_or(FALLBACK_NAME);
    if layers.namespaces {
        let mut show = |table: &str, text: String| {
            write_private(&workdir.real(input(table)), text)?;
            grants.replace(format!("/etc/{table}").into(), workdir.real(input(table)));
            Result::<()>::Ok(())
        };
        let own = format!("{name}:x:{uid}:{gid}::{}:{SHELL}\n", workdir.seen_text(HOME));
        let others = users.lines().filter(|line| id_in(line) != Some(uid));
        show("passwd", others.fold(own, |text, line| text + line + "\n"))?;
        let groups = read_table("group");
        if name_of(gid, &groups).is_none() {
            show("group", format!("{FALLBACK_NAME}:x:{gid}:\n{groups}"))?;
        }
    }
    let variables = [("USER", name), ("LOGNAME", name), ("SHELL", SHELL)];
    Ok(variables.map(|(variable, value)| (variable.to_owned(), value.to_owned())).into())
}

/// Reads `/etc/passwd` or `/etc/group`. A minimal image may lack either, which counts as empty.
fn read_table(name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/etc/{name}")).unwrap_or_default()).into_owned()
}

fn id_in(line: &str) -> Option<u32> {
    line.split(':').nth(2)?.parse().ok()
}

fn name_of(id: u32, table: &str) -> Option<&str> {
    table.lines().find(|line| id_in(line) == Some(id))?.split(':').next()
}
