//! Accepts connections, with or without TLS, and lets them finish at a stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::server::base::Certificate;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the server waits for a request's head. Clients give up an idle connection sooner, so
/// the server closes none that they are about to use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct Connections {
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Connections {
    pub fn accept(&self, mut listener: TcpListener, router: Router, tls: Option<Arc<Certificate>>) {
        let this = self.clone();
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            loop {
                // Unlike tokio's `accept`, axum's waits and retries when file descriptors run out.
                let (stream, peer) = axum::serve::Listener::accept(&mut listener).await;
                let _ = stream.set_nodelay(true);
                let tls = tls.as_deref().map(Certificate::acceptor);
                this.tasks.spawn(this.clone().handshake(stream, peer, router.clone(), tls));
            }
        }));
    }

    async fn handshake(
        self,
        stream: TcpStream,
        peer: SocketAddr,
        router: Router,
        tls: Option<TlsAcceptor>,
    ) {
        let Some(tls) = tls else { return self.serve(stream, peer, router).await };
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream));
        match self.stopping.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.serve(stream, peer, router).await,
            Some(Ok(Err(error))) => tracing::debug!("a TLS handshake failed: {error}"),
            _ => {}
        }
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        router: Router,
    ) {
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = std::pin::pin!(connection);
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    /// Closes the ports, and each connection as soon as it owes no answer.
    pub fn close(&self) {
        self.stopping.cancel();
        self.tasks.close();
    }

    pub async fn closed(&self) {
        self.tasks.wait().await;
    }
}
