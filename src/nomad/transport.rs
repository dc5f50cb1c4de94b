//! The two ways to Nomad: a task's Unix socket, or TCP with optional mutual TLS.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Method, Request, Response};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use hyperlocal::UnixConnector;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};

use super::{Error, Fault};
use crate::net;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

/// The kernel's limit on the path of a Unix socket.
const MAX_SOCKET_PATH_BYTES: usize = 107;
const SHORTEN_PATH_HINT: &str =
    "keep the Nomad client's data_dir and the task's name to 46 bytes together";

pub enum Endpoint {
    /// The Task API, with the task's own workload identity.
    Task {
        secrets_dir: PathBuf,
    },
    Tcp {
        address: String,
        token: Option<Secret>,
        tls: Tls,
    },
}

pub struct Tls {
    /// The certificates in this file are trusted in place of the system's roots.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub server_name: Option<String>,
}

pub(super) enum Transport {
    Task {
        client: Client<UnixConnector, Full<Bytes>>,
        socket: PathBuf,
        token_file: PathBuf,
    },
    Tcp {
        client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
        address: String,
        token: Option<Secret>,
    },
}

impl Transport {
    /// Nomad only logs a warning when it cannot make a task's socket, so that is checked here.
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        let builder = Client::builder(TokioExecutor::new());
        Ok(match endpoint {
            Endpoint::Task { secrets_dir } => {
                let socket = secrets_dir.join("api.sock");
                check_socket(&socket)?;
                let token_file = secrets_dir.join("nomad_token");
                Self::Task { client: builder.build(UnixConnector), socket, token_file }
            }
            Endpoint::Tcp { address, token, tls } => {
                Self::Tcp { client: builder.build(tls.connector()?), address, token }
            }
        })
    }

    pub async fn send(
        &self,
        method: Method,
        target: &str,
        body: Bytes,
    ) -> Result<Response<Incoming>, Error> {
        let request = |uri, token: Option<&Secret>| {
            let mut request = Request::builder().method(method).uri::<hyper::Uri>(uri);
            if let Some(token) = token {
                let mut value = HeaderValue::try_from(format!("Bearer {}", token.expose().trim()))
                    .explain("cannot use the Nomad token")
                    .hint("a token is one line of text")?;
                value.set_sensitive(true);
                request = request.header(AUTHORIZATION, value);
            }
            Ok(request.body(Full::new(body))?)
        };
        let refused = |problem| Fault::Refused.of(problem);
        let response = match self {
            Self::Task { client, socket, token_file } => {
                let token = read_token(token_file).await?;
                let uri = hyperlocal::Uri::new(socket, target).into();
                client.request(request(uri, Some(&token)).map_err(refused)?)
            }
            Self::Tcp { client, address, token } => {
                let uri = format!("{address}{target}").parse().explain("cannot use NOMAD_ADDR");
                client.request(request(uri.map_err(refused)?, token.as_ref()).map_err(refused)?)
            }
        };
        response.await.map_err(|error| self.unreachable(&error))
    }

    pub fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let causes = std::iter::successors(Some(error), |error| (*error).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let (place, hint) = match self {
            Self::Task { socket, .. } => (
                format!("the Task API socket `{}`", socket.display()),
                "check that the Nomad client on this node is running",
            ),
            Self::Tcp { address, .. } => {
                (address.clone(), "check NOMAD_ADDR, and that Nomad is up")
            }
        };
        let problem = Problem::new(format!("no answer from Nomad at {place}: {cause}"));
        let remedy = match net::tls_cause(error) {
            Some(rustls::Error::InvalidCertificate(_)) => {
                "name the cluster's CA in NOMAD_CACERT and, if the certificate has another name \
                 than NOMAD_ADDR, that name in NOMAD_TLS_SERVER_NAME"
            }
            Some(rustls::Error::AlertReceived(_)) => {
                "set NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY to a certificate from the cluster's CA"
            }
            Some(rustls::Error::InvalidMessage(_)) => {
                "if Nomad has TLS off, begin NOMAD_ADDR with http://"
            }
            _ => return Fault::Unavailable.of(problem.hint(hint)),
        };
        Fault::Refused.of(problem.hint(remedy))
    }
}

fn check_socket(socket: &Path) -> Result<()> {
    let (name, length) = (socket.display(), socket.as_os_str().len());
    if length > MAX_SOCKET_PATH_BYTES {
        return Err(Problem::new(format!(
            "the path of the Task API socket `{name}` has {length} bytes, \
             and the kernel allows {MAX_SOCKET_PATH_BYTES}"
        ))
        .hint(SHORTEN_PATH_HINT));
    }
    if !socket.exists() {
        let cause = "its path on the host is probably too long for the kernel";
        return Err(Problem::new(format!("the Task API socket `{name}` does not exist"))
            .hint(format!("{cause}: {SHORTEN_PATH_HINT}")));
    }
    Ok(())
}

/// The token is read for each call, because Nomad rewrites the file when it renews the identity.
async fn read_token(file: &Path) -> Result<Secret, Error> {
    tokio::fs::read_to_string(file).await.map(Secret::from).map_err(|error| {
        let missing = error.kind() == io::ErrorKind::NotFound;
        let problem = Problem::from(error)
            .within(format_args!("cannot read the workload identity `{}`", file.display()))
            .hint("give this task an `identity { file = true }` block");
        if missing { Fault::Refused } else { Fault::Unavailable }.of(problem)
    })
}

impl Tls {
    fn connector(&self) -> Result<HttpsConnector<HttpConnector>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(file) => read_pem::<CertificateDer>(file, "NOMAD_CACERT", "certificate")?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match (&self.cert_file, &self.key_file) {
            (None, None) => config.with_no_client_auth(),
            (Some(cert), Some(key)) => {
                let chain = read_pem(cert, "NOMAD_CLIENT_CERT", "certificate")?;
                let mut keys = read_pem::<PrivateKeyDer>(key, "NOMAD_CLIENT_KEY", "private key")?;
                config
                    .with_client_auth_cert(chain, keys.remove(0))
                    .explain("cannot use the client certificate for Nomad")
                    .hint("NOMAD_CLIENT_KEY must be the key of NOMAD_CLIENT_CERT")?
            }
            _ => {
                return Err(Problem::new("a client certificate for Nomad needs two files")
                    .hint("set both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or neither"));
            }
        };
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        if let Some(name) = &self.server_name {
            let name = ServerName::try_from(name.clone())
                .explain("cannot use NOMAD_TLS_SERVER_NAME")
                .hint("give a host name, such as server.global.nomad")?;
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        Ok(builder.enable_http1().build())
    }
}

/// Reads the file that the variable `setting` names. The list is never empty.
fn read_pem<T: PemObject>(file: &Path, setting: &str, noun: &str) -> Result<Vec<T>> {
    net::read_pem(file, &format!("readable {noun}"))
        .hint(format!("point {setting} at a PEM file with a {noun}"))
}
