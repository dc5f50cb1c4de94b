//! Engines and providers: downloads, verification and the node cache. Also telemetry, which needs
//! the same loopback server.

mod choice;
mod engines;
mod launchers;
mod planting;
mod providers;
mod publisher;
pub mod registry;
mod relay;
mod site;
#[cfg(feature = "server")]
mod telemetry;
#[cfg(feature = "server")]
mod upload;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

/// `outrider run` of the folder `config`, with the cache in `cache`.
fn run(scratch: &Scratch) -> Command {
    let mut command = scratch.outrider();
    command.args(["run", "config", "--cache-dir", "cache"]);
    command
}

fn entries(scratch: &Scratch, bucket: &str) -> Vec<PathBuf> {
    let entries = scratch.path("cache").join(format!("{bucket}-v1")).read_dir();
    entries.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// Runs `script` with `cache` on a disk of 8 MB of its own, and the command as `"$@"`.
fn on_small_disk(scratch: &Scratch, command: &Command, script: &str) -> Finished {
    let namespaces = if rustix::process::geteuid().is_root() { "-m" } else { "-rm" };
    let script = format!("mkdir cache; mount -t tmpfs -o size=8m,mode=755 small cache\n{script}");
    let mut unshare = scratch.command("unshare");
    unshare.args([namespaces, "sh", "-ec", &script, "sh"]).args(words_of(command)).finish()
}

/// The command with its `PATH`, for another program to start.
fn words_of(command: &Command) -> Vec<OsString> {
    let mut path = OsString::from("PATH=");
    path.extend(command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1);
    let words = [OsStr::new("env"), &path, command.get_program()];
    words.into_iter().chain(command.get_args()).map(OsString::from).collect()
}
