//! Serves a router on a loopback port, plainly or with a certificate from a CA of its own.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::serve::Listener;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::PROXIED_HOST;

/// Stops serving when dropped.
pub struct WebSite {
    pub port: u16,
    /// The CA's certificate in PEM, which is empty for plain HTTP.
    pub ca: String,
    _runtime: Runtime,
}

impl WebSite {
    pub fn plain(router: Router) -> Self {
        Self::start(router, String::new(), |listener| listener)
    }

    /// Serves with a certificate for `127.0.0.1`, `localhost` and [`PROXIED_HOST`].
    pub fn with_tls(router: Router) -> Self {
        Self::with_tls_for(&["127.0.0.1", "localhost", PROXIED_HOST], router)
    }

    pub fn with_tls_for(names: &[&str], router: Router) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test CA");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (key, names) = (
            KeyPair::generate().unwrap(),
            Vec::from_iter(names.iter().map(|name| name.to_string())),
        );
        let certificate =
            CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        Self::start(router, authority.pem(), |listener| Tls(listener, acceptor))
    }

    fn start<L: Listener<Addr = SocketAddr>>(
        router: Router,
        ca: String,
        wrap: impl FnOnce(TcpListener) -> L,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(axum::serve(wrap(listener), router).into_future());
        Self { port, ca, _runtime: runtime }
    }
}

pub fn files_in(directory: &Path) -> Router {
    let directory = directory.to_owned();
    Router::new().fallback(async move |uri: Uri| {
        std::fs::read(directory.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND)
    })
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
