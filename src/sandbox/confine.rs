//! What a step gives up between `fork` and `exec`.

use std::io;

use landlock::{RulesetCreated, RulesetStatus};
use rustix::process::{Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use seccompiler::BpfProgram;

use super::{Policy, User};
use crate::problem::{Explain, Result};

pub struct Confinement {
    user: Option<User>,
    ruleset: Option<RulesetCreated>,
    filters: [BpfProgram; 2],
}

impl Confinement {
    /// Builds the rules and filters. The file system must already look as the run will see it.
    pub fn prepare(policy: &Policy) -> Result<Self> {
        Ok(Self {
            user: policy.layers.user,
            ruleset: super::landlock::ruleset(policy).explain("cannot build the Landlock rules")?,
            filters: super::seccomp::filters(policy).explain("cannot build the seccomp filter")?,
        })
    }

    /// Confines the calling process and all its descendants, for good.
    pub fn apply(&self) -> io::Result<()> {
        thread::set_no_new_privs(true)?;
        drop_privileges(self.user)?;
        if let Some(ruleset) = &self.ruleset {
            let status = ruleset.try_clone()?.restrict_self().map_err(io::Error::other)?;
            if status.ruleset == RulesetStatus::NotEnforced {
                return Err(io::Error::other("the kernel does not enforce Landlock"));
            }
        }
        self.filters
            .iter()
            .try_for_each(|filter| seccompiler::apply_filter(filter).map_err(io::Error::other))
    }
}

fn drop_privileges(user: Option<User>) -> io::Result<()> {
    for bit in 0..u64::BITS {
        // Dropping needs CAP_SETPCAP. If that is missing, `no_new_privs` makes the bounding set
        // harmless.
        let _ =
            thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit));
    }
    if let Some(User { uid, gid }) = user {
        let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    // This also empties the ambient set, through which Nomad's exec driver hands out capabilities.
    let none = CapabilitySet::empty();
    Ok(thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}
