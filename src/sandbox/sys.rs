//! Every system call that has no safe wrapper. Apart from `landlock_version`, these run only in the
//! supervisor, which never starts a thread.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn landlock_version() -> io::Result<u32> {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: asked for its version, the kernel reads no memory and creates no descriptor.
    let version = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_FOR_VERSION,
        )
    };
    checked(version).map(|version| version as u32)
}

/// Closes whatever the agent's own parent left open, such as a task runner's sockets.
pub fn close_inherited_descriptors() -> io::Result<()> {
    let listed: Vec<_> = std::fs::read_dir("/proc/self/fd")?.collect::<io::Result<_>>()?;
    let numbers: Vec<libc::c_int> =
        listed.into_iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|&number| number > libc::STDERR_FILENO) {
        // SAFETY: this is the supervisor's first act, so no Rust value owns a descriptor above 2.
        // The listing's own descriptor is closed already, and closing it again only fails.
        unsafe { libc::close(number) };
    }
    Ok(())
}

pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: the hazard is a thread that is left with another descriptor table, and there is none.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Returns the child's id in the parent, and `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, the child inherits no lock that another thread holds.
    checked(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32))
}

/// Runs `prepare` in the child, just before it executes the command.
pub fn before_exec(
    command: &mut Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: as for `fork`: with one thread, the child may allocate and take locks.
    unsafe { command.pre_exec(prepare) };
}

fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initializes the set before anything reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Blocks exactly `signals`.
pub fn block_signals(signals: &[libc::c_int]) -> io::Result<()> {
    // SAFETY: the set lives through the call, and no handler of ours depends on the mask.
    checked(unsafe {
        libc::sigprocmask(libc::SIG_SETMASK, &signal_set(signals), std::ptr::null_mut())
    })
    .map(drop)
}

/// A descriptor that is readable while the blocked `signal` is pending.
pub fn signal_descriptor(signal: libc::c_int) -> io::Result<OwnedFd> {
    // SAFETY: a parent's "ignore" would make the kernel discard the signal; the default runs no code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    // SAFETY: the set lives through the call.
    let number = checked(unsafe { libc::signalfd(-1, &signal_set(&[signal]), libc::SFD_CLOEXEC) })?;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number as i32) })
}

/// Sets `MOUNT_ATTR_*` bits on a mount, and maps its owners if a user namespace is given.
pub fn set_mount_attributes(
    mount: BorrowedFd<'_>,
    attributes: u64,
    recursive: bool,
    owners: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let request = libc::mount_attr {
        attr_set: attributes | owners.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: 0,
        userns_fd: owners.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the kernel only reads `request`, whose size goes with it; both descriptors are borrowed.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const request,
            size_of_val(&request),
        )
    };
    checked(result).map(drop)
}
