//! What the broker makes of each call.

use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::caller::{Address, Answer, Caller};
use crate::sandbox::attempts::Message;
use crate::sandbox::descriptors;
use crate::sandbox::policy::{Access, Policy};

const DNS_PORT: u16 = 53;
const REFUSED: Answer = Answer::Fail(Errno::CONNREFUSED);
const FORBIDDEN: Answer = Answer::Fail(Errno::ACCESS);

/// The file mode by which the broker knows the Unix sockets that it gave out for UDP.
const UDP_MARK: u32 = 0o600;

pub struct Calls {
    agent: OwnedFd,
    /// Whether the sandbox has a network namespace, and a file system, of its own.
    has_namespaces: bool,
    /// Where the Unix sockets are that a run without namespaces may connect to.
    socket_places: Vec<PathBuf>,
}

impl Calls {
    pub fn new(policy: &Policy, agent: OwnedFd) -> Self {
        let grants = policy.grants.iter();
        let open = grants.filter(|grant| matches!(grant.access, Access::Socket | Access::Write));
        let socket_places = open.flat_map(|grant| grant.source.canonicalize()).collect();
        Self { agent, has_namespaces: policy.layers.namespaces, socket_places }
    }

    pub fn decide(&self, caller: Caller<'_>) -> io::Result<Answer> {
        match caller.call() {
            libc::SYS_connect => self.connect(caller),
            libc::SYS_sendto if is_udp(caller) => self.refuse_udp(caller.address(4)?),
            // No other socket of the run's can send to an address outside the sandbox.
            libc::SYS_sendto => Ok(Answer::Proceed),
            libc::SYS_socketpair if caller.int(0) != libc::AF_UNIX => Ok(FORBIDDEN),
            _ => self.create(caller),
        }
    }

    fn create(&self, caller: Caller<'_>) -> io::Result<Answer> {
        let kind = caller.int(1) & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        let stand_in =
            |kind| net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None);
        Ok(match (caller.int(0), kind, caller.int(2)) {
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _) => Answer::Proceed,
            // Any other kind can send to a path, such as the system log's, without connecting.
            (libc::AF_UNIX, ..) if self.has_namespaces => Answer::Proceed,
            // The C library and Go list the machine's addresses with this.
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => Answer::Proceed,
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {
                if self.has_namespaces {
                    Answer::Proceed
                } else {
                    Answer::Created(stand_in(SocketType::STREAM)?)
                }
            }
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {
                let socket = stand_in(SocketType::SEQPACKET)?;
                fs::fchmod(&socket, Mode::from_raw_mode(UDP_MARK))?;
                Answer::Created(socket)
            }
            // This includes vsock, which no namespace confines.
            _ => FORBIDDEN,
        })
    }

    /// Without namespaces this never answers `Proceed`, since run code could change the address or
    /// the socket after the broker has looked at them.
    fn connect(&self, caller: Caller<'_>) -> io::Result<Answer> {
        match caller.address(1) {
            Ok(Address::Ip(to)) if !is_udp(caller) => self.connect_tcp(to),
            Ok(Address::Ip(to)) if to.port() == DNS_PORT => {
                let (near, far) = descriptors::packet_pair()?;
                self.tell(&Message::Dns, Some(far.as_fd()))?;
                Ok(Answer::Connected(near))
            }
            // Resolvers connect like this to sort the addresses of `localhost`, and send nothing.
            Ok(Address::Ip(to)) if to.ip().is_loopback() => Ok(REFUSED),
            Ok(to @ Address::Ip(_)) => self.refuse_udp(to),
            _ if self.has_namespaces => Ok(Answer::Proceed),
            Ok(Address::Path(path)) => self.connect_unix(caller, &path),
            other => other.map(|_| FORBIDDEN),
        }
    }

    fn connect_tcp(&self, to: SocketAddr) -> io::Result<Answer> {
        // The run's own listeners, such as that of an SSH tunnel, come before the node's.
        if self.has_namespaces
            && to.ip().is_loopback()
            && let Ok(own) = TcpStream::connect(to)
        {
            own.set_nodelay(true)?;
            return Ok(Answer::Connected(own.into()));
        }
        let (mut near, far) = tcp_pair()?;
        self.tell(&Message::Tcp(to), Some(far.as_fd()))?;
        drop(far);
        Ok(if near.read_exact(&mut [0]).is_ok() { Answer::Connected(near.into()) } else { REFUSED })
    }

    /// Keeps the run from daemons that would use the network for it, such as nscd, systemd-resolved
    /// and Nomad's Task API. It connects to the very file whose place it has checked.
    fn connect_unix(&self, caller: Caller<'_>, path: &Path) -> io::Result<Answer> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let directory = fs::open(caller.entry("cwd"), flags, Mode::empty())?;
        let file = fs::openat2(directory, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?;
        let opened = format!("/proc/self/fd/{}", file.as_raw_fd());
        let place = std::fs::read_link(&opened)?;
        if !self.socket_places.iter().any(|allowed| place.starts_with(allowed)) {
            return Ok(FORBIDDEN);
        }
        Ok(Answer::Connected(UnixStream::connect(opened)?.into()))
    }

    fn refuse_udp(&self, to: Address) -> io::Result<Answer> {
        if let Address::Ip(to) = to {
            self.tell(&Message::Udp(to), None)?;
        }
        Ok(REFUSED)
    }

    fn tell(&self, message: &Message, socket: Option<BorrowedFd<'_>>) -> io::Result<()> {
        descriptors::send(&self.agent, &serde_json::to_vec(message)?, socket)
    }
}

fn is_udp(caller: Caller<'_>) -> bool {
    let socket = caller.entry(&format!("fd/{}", caller.int(0))).metadata();
    socket.is_ok_and(|socket| socket.mode() & 0o777 == UDP_MARK)
}

/// Two ends of one connection. Programs ask a socket for its IP addresses, so a Unix one will not do.
fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    loop {
        // Another process may have found the port in this moment.
        let (far, peer) = listener.accept()?;
        if peer == near.local_addr()? {
            near.set_nodelay(true)?;
            far.set_nodelay(true)?;
            return Ok((near, far));
        }
    }
}
