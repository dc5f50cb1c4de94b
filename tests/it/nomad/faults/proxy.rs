//! A proxy between the agents and the server that drops, delays or repeats requests when told to.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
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

struct Shared {
    client: reqwest::Client,
    server: OnceLock<String>,
    /// What happens to the next requests.
    script: Mutex<VecDeque<Disruption>>,
}

pub struct Proxy {
    pub address: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

impl Proxy {
    pub fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let shared = Arc::new(Shared { client, server: OnceLock::new(), script: Mutex::default() });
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

    pub fn forward_to(&self, server: &str) {
        self.shared.server.set(server.to_owned()).unwrap();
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
) -> Result<Response<Full<Bytes>>, Box<dyn std::error::Error + Send + Sync>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    head.headers.remove(TRANSFER_ENCODING);
    let url = format!("{}{}", shared.server.wait(), head.uri);
    let send_after = |delay| {
        let request = shared.client.request(head.method.clone(), &url);
        let request = request.headers(head.headers.clone()).body(body.clone());
        async move {
            // The delay is the fault.
            sleep(delay).await;
            request.send().await
        }
    };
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
