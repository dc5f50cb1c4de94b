//! The seccomp filters that send run code's network calls to the broker.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use seccompiler::{
    SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule, apply_filter,
};

use crate::problem::Result;
use crate::sandbox::policy::Policy;
use crate::sandbox::seccomp::{compile, has_bit, when};
use crate::sandbox::sys;

type Rules = BTreeMap<libc::c_long, Vec<SeccompRule>>;

/// Binds this process and its descendants, and returns the descriptor at which their calls arrive.
pub fn install(policy: &Policy) -> Result<OwnedFd> {
    rustix::thread::set_no_new_privs(true)?;
    // The library has no action that notifies, so another holds its place.
    let mut notify = compile(brokered()?, SeccompAction::Trace(0))?;
    for instruction in &mut notify {
        if (u32::from(instruction.code), instruction.k) == (libc::BPF_RET, libc::SECCOMP_RET_TRACE)
        {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    let listener = sys::filter_with_listener(&notify)?;
    apply_filter(&compile(forbidden()?, SeccompAction::Errno(libc::EPERM as u32))?)?;
    apply_filter(&compile(feigned(policy)?, SeccompAction::Errno(0))?)?;
    Ok(listener)
}

fn brokered() -> Result<Rules> {
    let has_address = SeccompCondition::new(4, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
    Ok(Rules::from([
        (libc::SYS_socket, Vec::new()),
        (libc::SYS_socketpair, Vec::new()),
        (libc::SYS_connect, Vec::new()),
        (libc::SYS_sendto, vec![SeccompRule::new(vec![has_address])?]),
    ]))
}

fn forbidden() -> Result<Rules> {
    let connects = |flags| has_bit(flags, libc::MSG_FASTOPEN as u64);
    Ok(Rules::from([
        // Should the broker die, run code could otherwise answer its own calls.
        (libc::SYS_seccomp, vec![has_bit(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?]),
        // TCP Fast Open connects without `connect`.
        (libc::SYS_sendto, vec![connects(3)?]),
        (libc::SYS_sendmsg, vec![connects(2)?]),
        (libc::SYS_sendmmsg, vec![connects(3)?]),
    ]))
}

/// Options that succeed without effect. The Unix sockets that stand in for others would refuse
/// them, and programs such as glibc's resolver would then give up.
fn feigned(policy: &Policy) -> Result<Rules> {
    let is = |argument, value: libc::c_int| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value as u64)
    };
    let mut options = Vec::new();
    if policy.layers.namespaces {
        for (level, name) in
            [(libc::SOL_IP, libc::IP_RECVERR), (libc::SOL_IPV6, libc::IPV6_RECVERR)]
        {
            options.push(SeccompRule::new(vec![is(1, level)?, is(2, name)?])?);
        }
    } else {
        for level in [libc::SOL_IP, libc::SOL_IPV6, libc::SOL_TCP] {
            options.push(when(1, SeccompCmpOp::Eq, level as u64)?);
        }
    }
    Ok(Rules::from([(libc::SYS_setsockopt, options)]))
}
