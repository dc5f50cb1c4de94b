//! A proxy that gives each request to the next server, and drops, delays or repeats it when told to.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::TRANSFER_ENCODING;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::runtime::Runtime;
use tokio::time::sleep;

#[derive(Clone, Copy, Debug)]
pub enum Disruption {
    DropRequest,
    /// The server acts, and the agent never hears of it.
    DropReply,
    Hold(Duration),
    /// The agent's connection breaks, and the request arrives later, after its retry.
    DeliverLate(Duration),
    /// The request is answered, and arrives again later.
    Repeat(Duration),
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

struct Shared {
    client: reqwest::Client,
    servers: Mutex<Vec<String>>,
    turn: AtomicUsize,
    is_cut: AtomicBool,
    /// What happens to the next requests.
    script: Mutex<VecDeque<Disruption>>,
}

pub struct Proxy {
    pub address: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

impl Proxy {
    pub fn start(ca: reqwest::Certificate) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([ca]);
        let client =
            client.http1_only().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let (servers, turn, is_cut, script) = Default::default();
        let shared = Arc::new(Shared { client, servers, turn, is_cut, script });
        let serving = shared.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shared = serving.clone();
                let service = service_fn(move |request| relay(shared.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { address, shared, _runtime: runtime }
    }

    pub fn forward_to(&self, servers: &[String]) {
        *self.shared.servers.lock().unwrap() = servers.to_vec();
    }

    /// While it is cut, the proxy drops every request.
    pub fn set_cut(&self, is_cut: bool) {
        self.shared.is_cut.store(is_cut, Ordering::Relaxed);
    }

    pub fn plan(&self, script: Vec<Disruption>) {
        self.shared.script.lock().unwrap().extend(script);
    }

    pub fn is_done(&self) -> bool {
        self.shared.script.lock().unwrap().is_empty()
    }
}

/// An error closes the agent's connection without an answer.
async fn relay(
    shared: Arc<Shared>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Failure> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    head.headers.remove(TRANSFER_ENCODING);
    let send_after = |delay| {
        let request = |server: &String| {
            let request =
                shared.client.request(head.method.clone(), format!("{server}{}", head.uri));
            request.headers(head.headers.clone()).body(body.clone())
        };
        let servers = shared.servers.lock().unwrap();
        let turn = shared.turn.fetch_add(1, Ordering::Relaxed) % servers.len().max(1);
        let requests = servers[turn..].iter().chain(&servers[..turn]).map(request).collect();
        send_to_the_first_that_listens(requests, delay)
    };
    if shared.is_cut.load(Ordering::Relaxed) {
        return Err("cut".into());
    }
    let disruption = shared.script.lock().unwrap().pop_front();
    let response = match disruption {
        None => send_after(Duration::ZERO).await?,
        Some(Disruption::Hold(delay)) => send_after(delay).await?,
        Some(Disruption::Repeat(delay)) => {
            tokio::spawn(send_after(delay));
            send_after(Duration::ZERO).await?
        }
        Some(Disruption::DropRequest) => return Err("dropped".into()),
        Some(Disruption::DropReply) => {
            send_after(Duration::ZERO).await?;
            return Err("dropped".into());
        }
        Some(Disruption::DeliverLate(delay)) => {
            tokio::spawn(send_after(delay));
            return Err("dropped".into());
        }
    };
    let (status, mut headers) = (response.status(), response.headers().clone());
    headers.remove(TRANSFER_ENCODING);
    let mut reply = Response::new(Full::new(response.bytes().await?));
    (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
    Ok(reply)
}

async fn send_to_the_first_that_listens(
    requests: Vec<reqwest::RequestBuilder>,
    delay: Duration,
) -> Result<reqwest::Response, Failure> {
    // The delay is the fault.
    sleep(delay).await;
    for request in requests {
        match request.send().await {
            Err(error) if error.is_connect() => {}
            answer => return Ok(answer?),
        }
    }
    Err("no server listens".into())
}
