//! How run code's attempts to use the network get from the broker to the agent.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{TcpStream, UnixDatagram};

use super::descriptors;

const MAX_MESSAGE_BYTES: usize = 256;

/// What the broker sends. `Tcp` and `Dns` come with the other end of run code's socket.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Tcp(SocketAddr),
    Dns,
    Udp(SocketAddr),
}

pub(crate) enum Attempt {
    Tcp(SocketAddr, Connecting),
    /// Brings the queries that were meant for a name server, and takes the answers.
    Dns(UnixDatagram),
    /// It has been refused already.
    Udp(SocketAddr),
}

/// Run code waits in `connect`. Dropping this refuses the connection.
pub(crate) struct Connecting(TcpStream);

impl Connecting {
    pub async fn accept(mut self) -> io::Result<TcpStream> {
        // The broker takes this byte before it hands the socket over.
        self.0.write_all(&[0]).await?;
        Ok(self.0)
    }
}

/// The agent's end. Once it is dropped, every attempt is refused.
pub(crate) struct Attempts(UnixDatagram);

impl Attempts {
    /// Also returns the broker's end.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = descriptors::packet_pair()?;
        Ok((Self(packet_socket(ours)?), theirs))
    }

    /// Returns `None` once the broker has gone.
    pub async fn next(&self) -> Option<Attempt> {
        let mut bytes = [0; MAX_MESSAGE_BYTES];
        loop {
            let receive = || descriptors::receive(&self.0, &mut bytes);
            let (length, socket) = self.0.async_io(Interest::READABLE, receive).await.ok()?;
            if let Some(attempt) = attempt(&bytes[..length], socket) {
                return Some(attempt);
            }
        }
    }
}

fn attempt(message: &[u8], socket: Option<OwnedFd>) -> Option<Attempt> {
    Some(match serde_json::from_slice(message).ok()? {
        Message::Tcp(to) => {
            let stream = std::net::TcpStream::from(socket?);
            stream.set_nonblocking(true).ok()?;
            Attempt::Tcp(to, Connecting(TcpStream::from_std(stream).ok()?))
        }
        Message::Dns => Attempt::Dns(packet_socket(socket?).ok()?),
        Message::Udp(to) => Attempt::Udp(to),
    })
}

fn packet_socket(socket: OwnedFd) -> io::Result<UnixDatagram> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    UnixDatagram::from_std(socket.into())
}
