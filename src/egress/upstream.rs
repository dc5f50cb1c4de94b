//! The operator's proxy, to which the agent passes on what the rules allow.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderMap, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::rules::Destination;
use crate::net::Network;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Host, Secret};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

pub struct Upstream {
    matcher: Matcher,
    /// Present if a proxy is itself reached over TLS.
    tls: Option<TlsConnector>,
}

pub struct Proxy(Intercept);

impl Upstream {
    pub fn new(network: &Network) -> Result<Self> {
        let [https, http] = [&network.https_proxy, &network.http_proxy]
            .map(|it| it.as_ref().map_or("", Secret::expose));
        let has_scheme =
            |scheme| [https, http].iter().any(|url| url.to_lowercase().starts_with(scheme));
        if has_scheme("socks") {
            return Err(Problem::new("network rules do not work through a SOCKS proxy")
                .hint("give the agent an HTTP proxy in HTTPS_PROXY and HTTP_PROXY"));
        }
        let tls = has_scheme("https:").then(|| network.tls()).transpose()?;
        let exceptions = network.no_proxy.as_deref().unwrap_or_default();
        let matcher = Matcher::builder().https(https).http(http).no(exceptions).build();
        Ok(Self { matcher, tls: tls.map(|config| Arc::new(config).into()) })
    }

    pub fn proxy_for(&self, to: &Destination, is_https: bool) -> Option<Proxy> {
        // A proxy's loopback is not this node's.
        if matches!(to.host, Host::Address(address) if address.is_loopback()) {
            return None;
        }
        let scheme = if is_https { "https" } else { "http" };
        self.matcher.intercept(&format!("{scheme}://{to}").parse::<Uri>().ok()?).map(Proxy)
    }

    pub async fn connect(&self, proxy: &Proxy) -> Result<Stream> {
        let uri = proxy.0.uri();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let tls = self.tls.as_ref().filter(|_| uri.scheme_str() == Some("https"));
        let connect = async {
            let port = uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
            let stream = TcpStream::connect((host, port)).await?;
            stream.set_nodelay(true)?;
            Result::<Stream>::Ok(match tls {
                Some(tls) => {
                    Box::new(tls.connect(ServerName::try_from(host.to_owned())?, stream).await?)
                }
                None => Box::new(stream),
            })
        };
        connect.await.explain("cannot reach the agent's proxy")
    }
}

impl Proxy {
    pub fn authorize(&self, headers: &mut HeaderMap) {
        headers.extend(self.0.basic_auth().map(|value| (PROXY_AUTHORIZATION, value.clone())));
    }

    /// Asks the proxy at the other end of `stream` for a tunnel.
    pub async fn tunnel(&self, stream: Stream, to: &Destination) -> Result<Stream> {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
        let request = Request::connect(to.to_string()).header(HOST, to.to_string());
        let mut request = request.body(Empty::<Bytes>::new())?;
        self.authorize(request.headers_mut());
        let answer = sender.send_request(request).await?;
        if !answer.status().is_success() {
            return Err(Problem::new(format!("the agent's proxy answered {}", answer.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(answer).await?)))
    }
}
