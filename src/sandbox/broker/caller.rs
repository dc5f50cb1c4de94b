//! A thread of run code that waits in a system call: what it asks for, and how to answer it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::io::Errno;

use crate::sandbox::sys;

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    listener: BorrowedFd<'a>,
    notice: libc::seccomp_notif,
}

pub enum Address {
    Ip(SocketAddr),
    /// A Unix socket's path, which may be relative.
    Path(PathBuf),
    Other,
}

pub enum Answer {
    /// The kernel makes the call after all, and reads its memory and descriptors afresh.
    Proceed,
    Fail(Errno),
    /// `socket` returns this.
    Created(OwnedFd),
    /// `connect` succeeds, and this takes the place of its socket.
    Connected(OwnedFd),
}

impl<'a> Caller<'a> {
    pub fn next(listener: BorrowedFd<'a>) -> io::Result<Self> {
        Ok(Self { listener, notice: sys::receive_call(listener)? })
    }

    pub fn call(self) -> libc::c_long {
        self.notice.data.nr.into()
    }

    /// An argument of type `int`. Like the kernel, this ignores the register's upper half.
    pub fn int(self, argument: usize) -> libc::c_int {
        self.notice.data.args[argument] as libc::c_int
    }

    /// An entry of the caller's directory in `/proc`.
    pub fn entry(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.notice.pid).into()
    }

    /// The address that `argument` points at. The next argument is its length.
    pub fn address(self, argument: usize) -> io::Result<Address> {
        let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
        let given = bytes.get_mut(..self.int(argument + 1) as usize).ok_or(Errno::INVAL)?;
        File::open(self.entry("mem"))?.read_exact_at(given, self.notice.data.args[argument])?;
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        let ip = |address: IpAddr| Address::Ip((address.to_canonical(), port).into());
        Ok(match u16::from_ne_bytes([bytes[0], bytes[1]]).into() {
            libc::AF_INET => ip(std::array::from_fn::<u8, 4, _>(|at| bytes[4 + at]).into()),
            libc::AF_INET6 => ip(std::array::from_fn::<u8, 16, _>(|at| bytes[8 + at]).into()),
            libc::AF_UNIX if bytes[2] != 0 => {
                let path = bytes[2..].split(|byte| *byte == 0).next().unwrap_or_default();
                Address::Path(OsStr::from_bytes(path).into())
            }
            _ => Address::Other,
        })
    }

    pub fn answer(self, answer: io::Result<Answer>) {
        let reply = |val: RawFd, error: libc::c_int, flags: libc::c_ulong| {
            let (id, val, flags) = (self.notice.id, val.into(), flags as u32);
            libc::seccomp_notif_resp { id, val, error: -error, flags }
        };
        let answered = answer.and_then(|answer| {
            Ok(match answer {
                Answer::Proceed => reply(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE),
                Answer::Fail(error) => reply(0, error.raw_os_error(), 0),
                Answer::Created(socket) => reply(self.give(socket, None, self.int(1))?, 0, 0),
                Answer::Connected(socket) => {
                    self.give(socket, Some(self.int(0)), self.socket_flags()?)?;
                    reply(0, 0, 0)
                }
            })
        });
        let failed = |error: io::Error| reply(0, error.raw_os_error().unwrap_or(libc::EIO), 0);
        // This fails only if the caller has stopped waiting.
        let _ = sys::answer_call(self.listener, answered.unwrap_or_else(failed));
    }

    /// Puts `socket` among the caller's descriptors. `SOCK_*` and `O_*` flags have the same values.
    fn give(self, socket: OwnedFd, number: Option<RawFd>, flags: libc::c_int) -> io::Result<RawFd> {
        rustix::io::ioctl_fionbio(&socket, flags & libc::O_NONBLOCK != 0)?;
        let flags = flags & libc::O_CLOEXEC;
        sys::add_descriptor(self.listener, self.notice.id, socket.as_fd(), number, flags)
    }

    fn socket_flags(self) -> io::Result<libc::c_int> {
        let facts = std::fs::read_to_string(self.entry(&format!("fdinfo/{}", self.int(0))))?;
        let octal = facts.lines().find_map(|line| line.strip_prefix("flags:"));
        let flags = octal.and_then(|octal| libc::c_int::from_str_radix(octal.trim(), 8).ok());
        Ok(flags.ok_or(Errno::BADF)?)
    }
}
