//! System calls that no engine, provider or ordinary provisioner needs, and that attacks do.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::Policy;
use crate::problem::Result;

const FORBIDDEN: &[libc::c_long] = &[
    // Other processes' memory and descriptors.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    // Another view of the file system.
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_chroot,
    libc::SYS_pivot_root,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_open_by_handle_at,
    // The keyring is shared by all of a user's processes.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // Common ways to attack the kernel.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
    libc::SYS_syslog,
];

/// The number of `fchmodat2`, which is the same on every architecture.
const FCHMODAT2: libc::c_long = 452;

/// Calls that give a file its mode, and which of their arguments that is.
const MODE_ARGUMENTS: &[(libc::c_long, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (FCHMODAT2, 2),
    (libc::SYS_openat, 3),
    (libc::SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];

pub fn filters(policy: &Policy) -> Result<[BpfProgram; 2]> {
    let mut rules: BTreeMap<_, _> = FORBIDDEN.iter().map(|&call| (call, Vec::new())).collect();
    rules.insert(libc::SYS_clone, vec![has_bit(0, libc::CLONE_NEWUSER as u64)?]);
    // Allow `prlimit` only on the caller itself. Lowering the agent's limits could keep it from
    // saving state.
    rules.insert(libc::SYS_prlimit64, vec![when(0, SeccompCmpOp::Ne, 0)?]);
    let mut opaque = vec![libc::SYS_clone3];
    if policy.writes_as_another_user() {
        // Refuse set-id bits: anyone outside the sandbox could run such a file as its owner.
        for &(call, mode) in MODE_ARGUMENTS {
            rules.insert(
                call,
                vec![has_bit(mode, libc::S_ISUID.into())?, has_bit(mode, libc::S_ISGID.into())?],
            );
        }
        opaque.push(libc::SYS_openat2);
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    Ok([compile(rules, refuse)?, not_implemented(&opaque)])
}

/// A filter that takes `action` on the calls that `rules` describe, and allows all others.
pub fn compile(
    rules: BTreeMap<libc::c_long, Vec<SeccompRule>>,
    action: SeccompAction,
) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, architecture)?.try_into()?)
}

pub fn when(argument: u8, comparison: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    Ok(SeccompRule::new(vec![SeccompCondition::new(
        argument,
        SeccompCmpArgLen::Dword,
        comparison,
        value,
    )?])?)
}

pub fn has_bit(argument: u8, bit: u64) -> Result<SeccompRule> {
    when(argument, SeccompCmpOp::MaskedEq(bit), bit)
}

/// A filter that answers `ENOSYS` to `calls`, whose arguments seccomp cannot inspect, so that
/// programs fall back to older calls. It does the same for all x32 calls, which would pass the
/// other filter under different numbers.
fn not_implemented(calls: &[libc::c_long]) -> BpfProgram {
    const FIRST_X32_CALL: u32 = 0x4000_0000;
    let instruction = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let refuse_if = |test: u32, number: u32| {
        [
            instruction(libc::BPF_JMP | test, number, 1),
            instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        ]
    };
    let load_call_number = instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    let mut program = vec![load_call_number];
    program.extend(refuse_if(libc::BPF_JGE, FIRST_X32_CALL));
    program.extend(calls.iter().flat_map(|&call| refuse_if(libc::BPF_JEQ, call as u32)));
    program.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    program
}
