//! The line in which a provider tells the engine where it listens, and with which certificate.

use std::io;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpStream, UnixStream};
use tokio_util::either::Either;

pub struct Handshake {
    versions: String,
    is_tcp: bool,
    address: String,
    pub certificate: CertificateDer<'static>,
}

impl Handshake {
    pub fn parse(line: &str) -> Option<Self> {
        let parts: Vec<_> = line.trim().split('|').collect();
        let [core, protocol, network @ ("unix" | "tcp"), address, "grpc", certificate, ..] =
            parts[..]
        else {
            return None;
        };
        Some(Self {
            versions: format!("{core}|{protocol}"),
            is_tcp: network == "tcp",
            address: address.to_owned(),
            certificate: BASE64_STANDARD_NO_PAD.decode(certificate).ok()?.into(),
        })
    }

    pub async fn connect(&self) -> io::Result<Either<TcpStream, UnixStream>> {
        if self.is_tcp {
            let stream = TcpStream::connect(&self.address).await?;
            stream.set_nodelay(true).map(|()| Either::Left(stream))
        } else {
            UnixStream::connect(&self.address).await.map(Either::Right)
        }
    }

    /// The same line, for a relay at `socket`.
    pub fn redirected(&self, socket: &Path, certificate: &CertificateDer) -> String {
        let certificate = BASE64_STANDARD_NO_PAD.encode(certificate);
        format!("{}|unix|{}|grpc|{certificate}", self.versions, socket.display())
    }
}
