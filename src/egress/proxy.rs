//! The HTTP proxy that the run's variables name: tunnels, whose TLS stays closed, and plain requests.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self as client, SendRequest};
use hyper::ext::ReasonPhrase;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::server::conn::http1 as server;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio_util::task::AbortOnDropHandle;

use super::gate::{Denial, Gate};
use super::rules::Destination;
use super::upstream::{Proxy, Stream};
use crate::protocol::{ContactResult, Host};
use crate::sandbox::Connecting;

const MAX_HEAD_BYTES: usize = 64 << 10;

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// One connection of a program's, which has at most one to the outside.
struct Client {
    gate: Arc<Gate>,
    last: Mutex<Option<Outside>>,
    tunnel: Mutex<Option<(OnUpgrade, Stream)>>,
}

struct Outside {
    to: Destination,
    sender: SendRequest<Incoming>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

pub async fn serve(caller: Connecting, gate: Arc<Gate>) {
    let Ok(inside) = caller.accept().await else { return };
    let client = Arc::new(Client { gate, last: Mutex::default(), tunnel: Mutex::default() });
    let own = client.clone();
    let service = service_fn(move |request| own.clone().answer(request));
    let mut builder = server::Builder::new();
    builder.preserve_header_case(true).auto_date_header(false).max_buf_size(MAX_HEAD_BYTES);
    // A failure closes the program's connection, as the host itself would have.
    let _ = builder.serve_connection(TokioIo::new(inside), service).with_upgrades().await;
    let tunnel = client.tunnel.lock().take();
    drop(client);
    if let Some((upgrade, mut outside)) = tunnel
        && let Ok(inside) = upgrade.await
    {
        let _ = copy_bidirectional(&mut TokioIo::new(inside), &mut outside).await;
    }
}

impl Client {
    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> hyper::Result<Answer> {
        let is_tunnel = request.method() == Method::CONNECT;
        let Some(to) = destination(request.uri(), is_tunnel) else {
            let text = "this proxy takes CONNECT HOST:PORT, or a request for an http:// URL\n";
            return Ok(own_answer(StatusCode::BAD_REQUEST, text.to_owned()));
        };
        let proxy = self.gate.upstream.proxy_for(&to, is_tunnel);
        let kept = self.last.lock().take();
        let mut kept = kept.filter(|last| last.to == to && !is_tunnel);
        if let Some(last) = &mut kept
            && last.sender.ready().await.is_err()
        {
            kept = None;
        }
        let mut outside = match kept {
            Some(outside) => outside,
            None => match self.connect(&to, proxy.as_ref(), is_tunnel).await {
                Err(denial) => return Ok(denied(&to, &denial)),
                Ok(stream) if is_tunnel => {
                    *self.tunnel.lock() = Some((hyper::upgrade::on(&mut request), stream));
                    return Ok(own_answer(StatusCode::OK, String::new()));
                }
                Ok(stream) => Outside::over(stream, to).await?,
            },
        };
        readdress(&mut request, &outside.to, proxy.as_ref());
        let answer = outside.sender.send_request(request).await?;
        *self.last.lock() = Some(outside);
        Ok(answer.map(Either::Left))
    }

    async fn connect(
        &self,
        to: &Destination,
        proxy: Option<&Proxy>,
        is_tunnel: bool,
    ) -> Result<Stream, Denial> {
        match proxy {
            Some(proxy) => self.gate.connect_via(proxy, to, is_tunnel).await,
            None => Ok(Box::new(self.gate.connect(to).await?)),
        }
    }
}

impl Outside {
    async fn over(stream: Stream, to: Destination) -> hyper::Result<Self> {
        let mut builder = client::Builder::new();
        let (sender, connection) =
            builder.preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
        Ok(Self { to, sender, _connection: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }
}

fn destination(uri: &Uri, is_tunnel: bool) -> Option<Destination> {
    let port = if is_tunnel {
        uri.port_u16()?
    } else {
        uri.scheme_str().filter(|scheme| *scheme == "http").map(|_| uri.port_u16().unwrap_or(80))?
    };
    Some(Destination { host: Host::parse(uri.host()?)?, port })
}

/// Makes a request for this proxy into one for the host, or for the operator's proxy. That is told
/// the host as it was checked, since it might read the program's spelling differently.
fn readdress(request: &mut Request<Incoming>, to: &Destination, proxy: Option<&Proxy>) {
    request.headers_mut().remove("proxy-connection");
    request.headers_mut().remove(PROXY_AUTHORIZATION);
    let uri = request.uri();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let origin = proxy.map(|_| format!("http://{to}")).unwrap_or_default();
    *request.uri_mut() = format!("{origin}{}{query}", uri.path()).parse().unwrap_or_default();
    if let Some(proxy) = proxy {
        proxy.authorize(request.headers_mut());
    }
}

fn denied(to: &Destination, denial: &Denial) -> Answer {
    let text = format!("{} {to}: {}\n", denial.result, denial.reason);
    if denial.result != ContactResult::Refused {
        return own_answer(StatusCode::BAD_GATEWAY, text);
    }
    let mut answer = own_answer(StatusCode::FORBIDDEN, text);
    // Of a refused tunnel, Go's programs show only this.
    answer.extensions_mut().insert(ReasonPhrase::from_static(b"Refused by the network rules"));
    answer
}

fn own_answer(status: StatusCode, text: String) -> Answer {
    let mut answer = Response::new(Either::Right(Full::from(text)));
    *answer.status_mut() = status;
    answer
}
