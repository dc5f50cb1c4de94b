//! Finds out which layers of the sandbox this machine can give.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities};

use super::layers::{LANDLOCK_RENAMES, NO_LANDLOCK};
use super::{Layers, Policy, Sandbox, User, sys, system_grants};
use crate::problem::{Explain, Problem, Result};

const NOBODY: User = User { uid: 65534, gid: 65534 };

const OPT_OUT: &str = "to run code that you trust without a sandbox, pass --no-sandbox or set OUTRIDER_NO_SANDBOX=true";
const KEEP_THE_REST: &str = "to keep the sandbox's other layers, pass --landlock-optional or set OUTRIDER_LANDLOCK_OPTIONAL=true";

static LANDLOCK_IS_OPTIONAL: AtomicBool = AtomicBool::new(false);

/// Lets every sandbox of this process do without Landlock, if the kernel has no good one.
pub(crate) fn make_landlock_optional() {
    LANDLOCK_IS_OPTIONAL.store(true, Ordering::Relaxed);
}

impl Layers {
    /// Finds the strongest sandbox by building one, since container runtimes and security modules
    /// refuse namespaces at many different points.
    pub async fn strongest(run_as: Option<User>) -> Result<Self> {
        let is_optional = LANDLOCK_IS_OPTIONAL.load(Ordering::Relaxed);
        let version = match sys::landlock_version() {
            Ok(version) if version >= LANDLOCK_RENAMES => version,
            _ if is_optional => NO_LANDLOCK,
            found => found.map_err(missing_landlock)?,
        };
        let user = unprivileged_user(run_as)?;
        // Namespaces confine files too, and unlike the first Landlock they break no rename.
        let landlock = Some(if version < LANDLOCK_RENAMES { NO_LANDLOCK } else { version });
        let with_namespaces = Self { landlock, namespaces: true, user };
        let Err(problem) = with_namespaces.rehearse().await else { return Ok(with_namespaces) };
        tracing::debug!("no namespaces: {problem}");
        let layers = Self { landlock: Some(version), namespaces: false, user };
        layers.rehearse().await.explain("cannot build the sandbox").hint(OPT_OUT)?;
        Ok(layers)
    }

    async fn rehearse(self) -> Result<()> {
        // A mount is refused for a whole file system, so one path from each is enough to try.
        let (mut grants, mut devices) = (system_grants(), BTreeSet::new());
        grants.retain(|grant| grant.source.metadata().is_ok_and(|file| devices.insert(file.dev())));
        let policy = Policy { layers: self, grants, hidden: Vec::new() };
        Sandbox::start(policy).await?.rehearse().await
    }
}

fn missing_landlock(error: std::io::Error) -> Problem {
    let (cause, remedy) = match error.raw_os_error() {
        Some(libc::EOPNOTSUPP) => {
            ("it was switched off at boot", "add `landlock` to the kernel's `lsm=` list")
        }
        _ => (
            "it was built without it, or a seccomp profile hides it",
            "use a kernel with Landlock, which RHEL has from 9.6",
        ),
    };
    Problem::new(format!("this kernel cannot confine a run's files with Landlock, since {cause}"))
        .hint(format!("{remedy}; {KEEP_THE_REST}"))
}

/// The user to run steps as. Root switches to an unprivileged one if it has the capabilities for
/// that. In a container without them, it has no privileges to give up.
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
    if !able && chosen.is_some() {
        return Err(Problem::new(format!("cannot run the engine as user {}", user.uid)).hint(
            "start the agent as root with its default capabilities, or unset OUTRIDER_RUN_AS",
        ));
    }
    Ok(able.then_some(user))
}

/// Whether `uid` exists in this user namespace.
fn is_mapped(uid: u32) -> bool {
    let Ok(map) = std::fs::read_to_string("/proc/self/uid_map") else { return true };
    map.lines().any(|line| {
        let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&uid.into()))
    })
}
