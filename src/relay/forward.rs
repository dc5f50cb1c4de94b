//! Accepts the engine's connections, and forwards each over a connection of its own to the
//! provider.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http2 as client;
use hyper::server::conn::http2 as server;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::task::TaskTracker;

use super::answers::Answers;
use super::assignment::Setup;
use super::grpc::Body;
use super::handshake::Handshake;
use super::recording::Recording;
use super::{grpc, tls};
use crate::problem::Result;

/// How long the provider's last answers have to reach the engine after the provider has ended.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
/// The header limit of the engine and of providers. An error's whole text travels in a header.
const MAX_HEADER_BYTES: u32 = 16 << 20;

struct Relay {
    engine: TlsAcceptor,
    provider: TlsConnector,
    handshake: Handshake,
    answers: Option<Answers>,
    recording: Option<Recording>,
}

pub async fn serve(setup: Setup, handshake: Handshake, provider_ended: impl Future) -> Result<()> {
    // Ignore SIGINT, as providers do: the engine decides how to stop.
    let _ignored = signal(SignalKind::interrupt())?;
    let socket = tempfile::Builder::new().prefix("relay").make(|path| UnixListener::bind(path))?;
    let line = handshake.redirected(socket.path(), &tls::from_pem(&setup.identity.certificate)?);
    let relay = Arc::new(Relay {
        engine: setup.identity.accepting(tls::from_pem(&setup.engine_certificate)?)?,
        provider: setup.identity.connecting(handshake.certificate.clone())?,
        handshake,
        recording: setup.assignment.journal.clone().map(|it| Recording::new(it, &setup.provider)),
        answers: (setup.takes_shortcuts).then(|| Answers::new(setup.assignment, setup.provider)),
    });
    writeln!(std::io::stdout(), "{line}")?;

    let (connections, mut provider_ended) = (TaskTracker::new(), std::pin::pin!(provider_ended));
    loop {
        tokio::select! {
            accepted = socket.as_file().accept() => connections.spawn(relay.clone().carry(accepted?.0)),
            _ = &mut provider_ended => break,
        };
    }
    connections.close();
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, connections.wait()).await;
    Ok(())
}

impl Relay {
    async fn answer(
        &self,
        call: Request<Incoming>,
        mut provider: client::SendRequest<Body>,
    ) -> Result<Response<Body>> {
        let method = call.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
        let answer = match (&self.recording, &self.answers) {
            (Some(recording), _) if method == "ApplyResourceChange" => {
                recording.apply(call, provider).await?
            }
            (_, Some(answers)) => answers.to(call, provider).await?,
            (_, None) => provider.send_request(call.map(BodyExt::boxed)).await?.map(BodyExt::boxed),
        };
        match (&self.recording, &*method) {
            (Some(it), "GetSchema" | "GetProviderSchema") => it.schemas(answer, false).await,
            (Some(it), "GetResourceIdentitySchemas") => it.schemas(answer, true).await,
            _ => Ok(answer),
        }
    }

    /// Forwards one connection. A failure closes it, which the engine reports as a failure of the
    /// provider.
    async fn carry(self: Arc<Self>, engine: UnixStream) -> Result<()> {
        let engine = self.engine.accept(engine).await?;
        let provider = self.handshake.connect().await?;
        let provider = self.provider.connect(tls::HOST.try_into()?, provider).await?;
        let (provider, to_provider) = client::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_local_error_reset_streams(None)
            .handshake(TokioIo::new(provider))
            .await?;
        let service = service_fn(|call| {
            let (relay, provider) = (self.clone(), provider.clone());
            async move {
                let answer = relay.answer(call, provider).await;
                Ok::<_, Infallible>(answer.unwrap_or_else(|problem| grpc::unavailable(&problem)))
            }
        });
        // Lift the limits that guard a public server, since the engine may make and cancel any
        // number of calls.
        let to_engine = server::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_streams(None)
            .max_local_error_reset_streams(None)
            .max_pending_accept_reset_streams(usize::MAX)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(engine), service);
        let mut to_engine = std::pin::pin!(to_engine);
        tokio::select! {
            served = &mut to_engine => return Ok(served?),
            _ = to_provider => to_engine.as_mut().graceful_shutdown(),
        }
        Ok(to_engine.await?)
    }
}
