//! Flags that say under which name, and on which ports, the server is reached.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use tokio::net::TcpListener;
use url::Url;

use super::network::http_url;
use crate::problem::{Explain, Problem, Result};
use crate::server::{Certificate, CertificateFiles, Ports};

const HTTP_PORT: u16 = 8080;
const HTTPS_PORT: u16 = 443;
const METRICS_PORT: u16 = 9090;

#[derive(Clone, Debug)]
struct Hostname {
    /// The host, with its port unless that is 443.
    authority: String,
    host: ServerName<'static>,
    port: Option<u16>,
}

fn hostname(text: &str) -> Result<Hostname, &'static str> {
    let parse = || {
        let url = Url::parse(&format!("https://{}", text.trim())).ok()?;
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned().try_into().ok()?;
        let authority = url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        Some(Hostname { authority, host, port: url.port() })
    };
    let is_bare = !text.contains(['/', '\\', '@', '?', '#']);
    parse().filter(|_| is_bare).ok_or("write it as HOST or HOST:PORT, without https://")
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Name and ports")]
pub struct EndpointArgs {
    /// The address for plain HTTP, whose host is that of all ports; port 0 takes a free one
    /// [default: 127.0.0.1:8080, or with a certificate 0.0.0.0:8080]
    #[arg(long, env = "OUTRIDER_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,

    /// The name at which people and agents reach this server, over HTTPS
    #[arg(long, env = "TFE_HOSTNAME", value_name = "HOST[:PORT]", value_parser = hostname)]
    hostname: Option<Hostname>,

    /// The URL at which people reach this server, as through a proxy [default: https://HOSTNAME,
    /// or the one they used]
    #[arg(long, env = "OUTRIDER_PUBLIC_ADDRESS", value_name = "URL", value_parser = http_url)]
    public_address: Option<String>,

    /// The certificate for that name and its chain, in PEM; SIGHUP reloads it
    #[arg(long, env = "TFE_TLS_CERT_FILE", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,

    /// That certificate's key
    #[arg(long, env = "TFE_TLS_KEY_FILE", value_name = "FILE")]
    tls_key_file: Option<PathBuf>,

    /// The port for plain HTTP, in place of that of --listen
    #[arg(long, env = "TFE_HTTP_PORT", value_name = "PORT")]
    http_port: Option<u16>,

    /// With a certificate, the port for HTTPS [default: that of the hostname, or 443]
    #[arg(long, env = "TFE_HTTPS_PORT", value_name = "PORT")]
    https_port: Option<u16>,

    /// Serve Prometheus metrics, without a token
    #[arg(long, env = "TFE_METRICS_ENABLE")]
    pub metrics: bool,

    /// The port for them
    #[arg(long, env = "TFE_METRICS_HTTP_PORT", value_name = "PORT", default_value_t = METRICS_PORT)]
    metrics_port: u16,
}

impl EndpointArgs {
    pub fn hostname(&self) -> Option<&str> {
        self.hostname.as_ref().map(|name| name.authority.as_str())
    }

    pub fn hostname_address(&self) -> Option<String> {
        self.hostname().map(|name| format!("https://{name}"))
    }

    pub fn public_address(&self) -> Option<String> {
        self.public_address.clone().or_else(|| self.hostname_address())
    }

    pub fn certificate_files(&self, ca_bundle: Option<&Path>) -> Result<Option<CertificateFiles>> {
        match (self.tls_cert_file.clone(), self.tls_key_file.clone(), &self.hostname) {
            (None, None, _) => Ok(None),
            (Some(chain), Some(key), Some(Hostname { host, .. })) => {
                let (host, ca_bundle) = (host.clone(), ca_bundle.map(Path::to_owned));
                Ok(Some(CertificateFiles { chain, key, host, ca_bundle }))
            }
            _ => Err(Problem::new("the settings for TLS are incomplete")
                .hint("set all of TFE_HOSTNAME, TFE_TLS_CERT_FILE and TFE_TLS_KEY_FILE")),
        }
    }

    pub async fn bind(&self, certificate: Option<Arc<Certificate>>) -> Result<Ports> {
        let default_host = if certificate.is_some() { "0.0.0.0" } else { "127.0.0.1" };
        let mut address = self.listen.clone().unwrap_or(format!("{default_host}:{HTTP_PORT}"));
        if let (Some(port), Some((host, _))) = (self.http_port, address.rsplit_once(':')) {
            address = format!("{host}:{port}");
        }
        let http = listen(&address)
            .await
            .hint("name a free address, as HOST:PORT, with --listen or OUTRIDER_LISTEN")?;
        let ip = http.local_addr()?.ip();
        let beside = async |port, variable: &str| {
            let remedy = format!("set {variable} to a free port; one below 1024 needs privileges");
            listen(&SocketAddr::new(ip, port).to_string()).await.hint(remedy)
        };
        let mut ports = Ports { http, https: None, metrics: None };
        if let Some(certificate) = certificate {
            let port = self.https_port.or(self.hostname.as_ref().and_then(|name| name.port));
            let listener = beside(port.unwrap_or(HTTPS_PORT), "TFE_HTTPS_PORT").await?;
            ports.https = Some((listener, certificate));
        }
        if self.metrics {
            ports.metrics = Some(beside(self.metrics_port, "TFE_METRICS_HTTP_PORT").await?);
        }
        Ok(ports)
    }
}

async fn listen(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.explain(format_args!("cannot listen on `{address}`"))
}

/// Where this machine reaches a server that is bound to `address`.
pub fn reachable(address: SocketAddr) -> SocketAddr {
    let ip = match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, address.port())
}
