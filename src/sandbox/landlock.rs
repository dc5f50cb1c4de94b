//! Turns a policy into a Landlock ruleset. Rights that the kernel does not know are left out.

use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::layers::NO_LANDLOCK;
use super::{Access, Policy};
use crate::problem::Result;

/// The newest Landlock version whose rights these rules account for.
const VERSION: ABI = ABI::V9;

pub fn ruleset(policy: &Policy) -> Result<Option<RulesetCreated>> {
    let Some(version) = policy.layers.landlock.filter(|version| *version != NO_LANDLOCK) else {
        return Ok(None);
    };
    let known = AccessFs::from_all(ABI::from(version as i32)) & AccessFs::from_all(VERSION);
    let mut rules: Vec<_> =
        policy.grants.iter().map(|grant| (grant.inside(), rights(grant.access))).collect();
    rules.push((Path::new("/proc"), AccessFs::ReadFile | AccessFs::ReadDir));
    if policy.layers.namespaces {
        // With namespaces, these mounts are private to the run.
        rules.push((Path::new("/"), AccessFs::ReadDir.into()));
        rules.push((Path::new("/dev/shm"), rights(Access::Write)));
        rules.push((Path::new("/dev/pts"), rights(Access::Device)));
    } else if Path::new("/dev/ptmx").exists() {
        // This only lets a run create a terminal. Using one needs a grant of /dev/pts, which also
        // holds other people's terminals.
        rules.push((Path::new("/dev/ptmx"), rights(Access::Device)));
    }

    let mut ruleset = Ruleset::default()
        .handle_access(known)?
        .scope(Scope::Signal | Scope::AbstractUnixSocket)?
        .create()?;
    for (path, mut rights) in rules {
        if !path.is_dir() {
            rights &= AccessFs::from_file(VERSION);
        }
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, rights & known))?;
    }
    Ok(Some(ruleset))
}

fn rights(access: Access) -> BitFlags<AccessFs> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::Execute;
    match access {
        Access::Read => read,
        Access::Socket => read | AccessFs::ResolveUnix,
        Access::Device => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
        Access::Write => AccessFs::from_all(VERSION) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
    }
}
