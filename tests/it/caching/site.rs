//! A web server on loopback that remembers what it was asked.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub struct Site {
    pub address: SocketAddr,
    /// The CA of a site with TLS, as PEM.
    pub ca: String,
    shared: Arc<Mutex<Shared>>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Shared {
    files: HashMap<String, Bytes>,
    requests: Vec<(String, Bytes)>,
    next_zip: Option<Fault>,
}

/// What the server does half way through a download.
pub enum Fault {
    Hang,
    Disconnect,
}

impl Site {
    pub fn http() -> Self {
        Self::start(None)
    }

    pub fn https() -> Self {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, "Test CA");
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &ca);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![own.unwrap().into()], key.into())
            .unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Self { ca: ca.pem(), ..Self::start(Some(Arc::new(config).into())) }
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), Arc::default());
        let app = axum::Router::new().fallback(answer).with_state(Arc::clone(&shared));
        match tls {
            Some(tls) => runtime.spawn(axum::serve(TlsListener(listener, tls), app).into_future()),
            None => runtime.spawn(axum::serve(listener, app).into_future()),
        };
        Self { address, ca: String::new(), shared, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.ca.is_empty() { "http" } else { "https" }, self.address)
    }

    pub fn put(&self, path: &str, content: impl Into<Bytes>) {
        self.shared.lock().unwrap().files.insert(path.to_owned(), content.into());
    }

    pub fn remove(&self, path: &str) {
        self.shared.lock().unwrap().files.remove(path).unwrap();
    }

    pub fn spoil_next_zip(&self, fault: Fault) {
        self.shared.lock().unwrap().next_zip = Some(fault);
    }

    /// The paths and bodies of the requests since the last call.
    pub fn take_requests(&self) -> Vec<(String, Bytes)> {
        std::mem::take(&mut self.shared.lock().unwrap().requests)
    }

    /// How many zips were asked for since the last call.
    pub fn take_downloads(&self) -> usize {
        self.take_requests().iter().filter(|(path, _)| path.ends_with(".zip")).count()
    }
}

async fn answer(
    State(shared): State<Arc<Mutex<Shared>>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    let mut shared = shared.lock().unwrap();
    // Older engines ask for a file's headers before they download it.
    let is_probe = method == Method::HEAD;
    shared.requests.extend((!is_probe).then(|| (uri.path().to_owned(), body)));
    if method == Method::POST {
        return [("content-type", "application/grpc"), ("grpc-status", "0")].into_response();
    }
    let Some(file) = shared.files.get(uri.path()).cloned() else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers =
        [("content-type", "application/json"), ("content-length", &file.len().to_string())];
    let half = stream::iter([Ok(file.slice(..file.len() / 2))]);
    let body = match shared.next_zip.take_if(|_| !is_probe && uri.path().ends_with(".zip")) {
        Some(Fault::Hang) => Body::from_stream(half.chain(stream::pending())),
        Some(Fault::Disconnect) => Body::from_stream(half.chain(stream::iter([Err("cut off")]))),
        None => file.into(),
    };
    (headers, body).into_response()
}

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, peer) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.0.local_addr()
    }
}
