//! Every system call that has no safe wrapper. Apart from `landlock_version`, these run only in the
//! supervisor, which never starts a thread, and in the broker, which forks before it starts one.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::net::{AddressFamily, SocketType};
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

/// Starts the loopback interface of a new network namespace.
pub fn bring_up_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let configure = |call: libc::c_ulong, name: &str, value| {
        let ifr_name = std::array::from_fn(|at| name.as_bytes().get(at).map_or(0, |&c| c as _));
        let request = libc::ifreq { ifr_name, ifr_ifru: value };
        // SAFETY: both calls only read the request, and of its union only the member that is set.
        checked(unsafe { libc::ioctl(socket.as_raw_fd(), call as _, &raw const request) })
    };
    configure(
        libc::SIOCSIFFLAGS,
        "lo",
        libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ },
    )?;
    // With no address but 127.0.0.1, glibc concludes that IPv4 is not worth looking up.
    let sa_data = [0, 0, 127, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0];
    let ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as _, sa_data };
    configure(libc::SIOCSIFADDR, "lo:1", libc::__c_anonymous_ifr_ifru { ifru_addr }).map(drop)
}

/// Installs a seccomp filter, and returns the descriptor at which the calls arrive that it hands over.
pub fn filter_with_listener(filter: &[seccompiler::sock_filter]) -> io::Result<OwnedFd> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    let install = |more: libc::c_ulong| {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | more;
        // SAFETY: the kernel only copies the instructions, which both crates lay out as it does.
        checked(unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        })
    };
    // From Linux 5.19, a signal need not interrupt a call that the broker is already working on.
    let number = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(number as RawFd) })
}

pub fn receive_call(listener: BorrowedFd<'_>) -> io::Result<libc::seccomp_notif> {
    // SAFETY: the notice holds only integers, and the kernel demands that they start as zeros.
    let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    let call = libc::SECCOMP_IOCTL_NOTIF_RECV;
    // SAFETY: the call's number includes the size of the notice, which is all that it writes.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), call, &raw mut notice) }).map(|_| notice)
}

pub fn answer_call(listener: BorrowedFd<'_>, answer: libc::seccomp_notif_resp) -> io::Result<()> {
    let call = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: the kernel only reads the answer, whose size the call's number includes.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), call, &raw const answer) }).map(drop)
}

/// Copies a descriptor into the process that waits in the call `id`, in place of its `number` if
/// one is given. Returns its number there.
pub fn add_descriptor(
    listener: BorrowedFd<'_>,
    id: u64,
    descriptor: BorrowedFd<'_>,
    number: Option<RawFd>,
    flags: libc::c_int,
) -> io::Result<RawFd> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
        srcfd: descriptor.as_raw_fd() as u32,
        newfd: number.unwrap_or_default() as u32,
        newfd_flags: flags as u32,
    };
    let call = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
    // SAFETY: the kernel only reads the request, and changes no descriptor of this process.
    let added = unsafe { libc::ioctl(listener.as_raw_fd(), call, &raw const request) };
    checked(added).map(|_| added)
}
