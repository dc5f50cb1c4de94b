//! The layers of a sandbox: Landlock, namespaces and an unprivileged user.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde::{Deserialize, Serialize};

use crate::problem::{Explain, Result};

/// The version that stands for a sandbox without Landlock.
pub(super) const NO_LANDLOCK: u32 = 0;
/// The first Landlock version that lets a file move to another directory.
pub(super) const LANDLOCK_RENAMES: u32 = 2;
/// The first Landlock versions that can forbid signals, and connections to a socket's path.
const LANDLOCK_SIGNALS: u32 = 6;
const LANDLOCK_SOCKETS: u32 = 9;

pub(super) const YAMA_SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";

/// The default value is no sandbox: steps are only supervised.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Layers {
    /// The Landlock version in use, or 0. With any value come seccomp and the loss of all privileges.
    pub landlock: Option<u32>,
    pub namespaces: bool,
    /// The user that steps run as, if that is not the agent's.
    pub user: Option<User>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl Layers {
    /// Whether anything but file modes keeps a run from the node's files.
    pub(crate) fn confines_files(&self) -> bool {
        self.namespaces || self.landlock.is_some_and(|version| version != NO_LANDLOCK)
    }

    /// Whether a provider can change neither a read-only file nor the memory of its engine. Landlock
    /// closes `/proc/PID/mem`, and without it Yama has to.
    pub(crate) fn shields_the_engine(&self) -> bool {
        let has_yama = || std::fs::read_to_string(YAMA_SCOPE).is_ok_and(|it| it.trim() != "0");
        self.landlock.is_some_and(|version| version != NO_LANDLOCK)
            || (self.namespaces && has_yama())
    }

    pub(crate) fn refuses_renames(&self) -> bool {
        self.landlock.is_some_and(|version| version != NO_LANDLOCK && version < LANDLOCK_RENAMES)
    }

    /// Whether file modes let the run get to `path`, once it is granted.
    pub fn can_reach(&self, path: &Path) -> bool {
        let Some(user) = self.user.filter(|_| !self.namespaces) else { return true };
        let permits = |path: &Path, bits: u32| {
            path.metadata().is_ok_and(|file| {
                let shift = if file.uid() == user.uid {
                    6
                } else if file.gid() == user.gid {
                    3
                } else {
                    0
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
        if version != NO_LANDLOCK {
            write!(f, "Landlock {version} (files")?;
            for (since, what) in [(LANDLOCK_SIGNALS, "signals"), (LANDLOCK_SOCKETS, "sockets")] {
                if version >= since {
                    write!(f, ", {what}")?;
                }
            }
            f.write_str("), ")?;
        }
        f.write_str("seccomp, no new privileges, no capabilities")?;
        if let Some(user) = self.user {
            write!(f, ", unprivileged user {}", user.uid)?;
        }
        if self.namespaces {
            f.write_str(", namespaces (mount, PID, IPC)")?;
        }
        Ok(())
    }
}

/// Closes this process's memory and environment to other processes of the same user.
pub fn shield_this_process() -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .explain("cannot protect the agent's memory")
}
