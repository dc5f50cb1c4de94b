//! Which layers of the sandbox this machine can give.

use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{DumpableBehavior, geteuid, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, capabilities};
use serde::{Deserialize, Serialize};

use super::{Policy, Sandbox, sys, system_grants};
use crate::problem::{Explain, Problem, Result};

const NOBODY: User = User { uid: 65534, gid: 65534 };
const OPT_OUT: &str = "to run code that you trust without a sandbox, pass --no-sandbox or set OUTRIDER_NO_SANDBOX=true";

/// The first Landlock versions that can forbid signals, and connections to a socket's path.
const LANDLOCK_SIGNALS: u32 = 6;
const LANDLOCK_SOCKETS: u32 = 9;

/// The default value is no sandbox: steps are only supervised.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Layers {
    /// The kernel's Landlock version. With it come seccomp and the loss of all privileges.
    pub landlock: Option<u32>,
    pub namespaces: bool,
    /// Whom steps run as, if not as the agent.
    pub user: Option<User>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl Layers {
    /// Finds the strongest sandbox by building one, since container runtimes and security modules
    /// refuse namespaces at many different points.
    pub async fn strongest(run_as: Option<User>) -> Result<Self> {
        let landlock = sys::landlock_version()
            .explain("this kernel cannot confine a run's files with Landlock")
            .hint(format!(
                "use Linux 5.13 or later with `landlock` in its `lsm=` list; {OPT_OUT}"
            ))?;
        let user = unprivileged_user(run_as)?;
        let mut layers = Self { landlock: Some(landlock), namespaces: true, user };
        if let Err(problem) = layers.rehearse().await {
            tracing::debug!("no namespaces: {problem}");
            layers.namespaces = false;
            layers.rehearse().await.explain("cannot build the sandbox").hint(OPT_OUT)?;
        }
        Ok(layers)
    }

    async fn rehearse(self) -> Result<()> {
        // What is refused is refused for a whole file system, so one path of each will do.
        let (mut grants, mut devices) = (system_grants(), BTreeSet::new());
        grants.retain(|grant| grant.source.metadata().is_ok_and(|file| devices.insert(file.dev())));
        let policy = Policy { layers: self, grants, hidden: Vec::new() };
        Sandbox::start(policy).await?.rehearse().await
    }

    /// Whether file modes let the run get to `path`, once it is granted.
    pub fn can_reach(&self, path: &Path) -> bool {
        let Some(user) = self.user.filter(|_| !self.namespaces) else { return true };
        let permits = |path: &Path, bits: u32| {
            path.metadata().is_ok_and(|file| {
                let shift = match (file.uid() == user.uid, file.gid() == user.gid) {
                    (true, _) => 6,
                    (_, true) => 3,
                    _ => 0,
                };
                (file.mode() >> shift) & bits == bits
            })
        };
        permits(path, 0o4) && path.ancestors().skip(1).all(|directory| permits(directory, 0o1))
    }
}

impl fmt::Display for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(version) = self.landlock else { return f.write_str("off") };
        write!(f, "Landlock {version} (files")?;
        for (since, what) in [(LANDLOCK_SIGNALS, "signals"), (LANDLOCK_SOCKETS, "sockets")] {
            if version >= since {
                write!(f, ", {what}")?;
            }
        }
        f.write_str("), seccomp, no new privileges, no capabilities")?;
        if let Some(user) = self.user {
            write!(f, ", unprivileged user {}", user.uid)?;
        }
        if self.namespaces {
            f.write_str(", namespaces (mount, PID, IPC)")?;
        }
        Ok(())
    }
}

/// Root steps down if it can; in a container without capabilities it has nothing to step down from.
fn unprivileged_user(chosen: Option<User>) -> Result<Option<User>> {
    let needed = CapabilitySet::SETUID
        | CapabilitySet::SETGID
        | CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::KILL;
    let user = chosen.unwrap_or(NOBODY);
    let able = geteuid().is_root()
        && capabilities(None).is_ok_and(|held| held.effective.contains(needed))
        && is_mapped(user.uid);
    match (able, chosen) {
        (true, _) => Ok(Some(user)),
        (false, None) => Ok(None),
        (false, Some(_)) => {
            Err(Problem::new(format!("cannot run the engine as user {}", user.uid)).hint(
                "start the agent as root with its default capabilities, or unset OUTRIDER_RUN_AS",
            ))
        }
    }
}

/// Whether `uid` exists in this user namespace.
fn is_mapped(uid: u32) -> bool {
    let Ok(map) = std::fs::read_to_string("/proc/self/uid_map") else { return true };
    map.lines().any(|line| {
        let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&uid.into()))
    })
}

/// Closes this process's memory and environment to other processes of the same user.
pub fn shield_this_process() -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .explain("cannot protect the agent's memory")
}
