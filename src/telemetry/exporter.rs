//! Sends records to a collector over gRPC, from a thread of its own.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use http_body_util::{BodyExt, Limited};
use hyper::{HeaderMap, Response};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use percent_encoding::percent_decode;
use prost::Message;
use reqwest::{Body, Certificate, Client, Url};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::otlp::{self, Record};
use crate::logs::Secrets;
use crate::net::send;
use crate::problem::{Explain, Problem, Result};

const QUEUE_RECORDS: usize = 4096;
const GATHER: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const FINISH_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub struct Exporter {
    queue: mpsc::Sender<Record>,
    ending: CancellationToken,
    ended: oneshot::Receiver<()>,
}

impl Exporter {
    pub fn start(address: &str, cert_file: Option<&Path>, secrets: Secrets) -> Result<Self> {
        let collector = Collector::at(address, cert_file)?;
        let (queue, records) = mpsc::channel(QUEUE_RECORDS);
        let (done, ended) = oneshot::channel();
        let exporter = Self { queue, ending: CancellationToken::new(), ended };
        let ending = exporter.ending.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(collector.feed(records, &secrets, &ending));
            let _ = done.send(());
        })?;
        Ok(exporter)
    }

    pub fn queue(&self) -> mpsc::Sender<Record> {
        self.queue.clone()
    }

    pub async fn finish(self) {
        self.ending.cancel();
        let _ = tokio::time::timeout(FINISH_TIMEOUT, self.ended).await;
    }
}

struct Collector {
    client: Client,
    url: Url,
}

impl Collector {
    fn at(address: &str, cert_file: Option<&Path>) -> Result<Self> {
        let scheme = if cert_file.is_some() { "https" } else { "http" };
        let url = Url::parse(&format!("{scheme}://{address}")).ok();
        let has_port = address.rsplit_once(':').is_some_and(|(_, p)| p.parse::<u16>().is_ok());
        let url = url.filter(|url| has_port && url.path() == "/").ok_or_else(|| {
            Problem::new("TFC_AGENT_OTLP_ADDRESS is not a host and a port")
                .hint("name the collector's gRPC port, as in localhost:4317")
        })?;
        let trusted = cert_file.map(certificates).transpose()?.unwrap_or_default();
        let builder = Client::builder().no_proxy().http2_prior_knowledge().timeout(CALL_TIMEOUT);
        let client = builder.tls_certs_only(trusted).build().explain("cannot set up OTLP")?;
        Ok(Self { client, url })
    }

    async fn feed(
        &self,
        mut records: mpsc::Receiver<Record>,
        secrets: &Secrets,
        ending: &CancellationToken,
    ) {
        let mut warned = false;
        loop {
            let mut batch = Vec::new();
            ending
                .run_until_cancelled(async {
                    batch.extend(records.recv().await);
                    tokio::time::sleep(GATHER).await;
                })
                .await;
            let is_last = ending.is_cancelled();
            batch.extend(std::iter::from_fn(|| records.try_recv().ok()).take(QUEUE_RECORDS));
            let requests = otlp::requests(batch, secrets).into_iter();
            let answers = join_all(requests.map(|(method, body)| self.call(method, body))).await;
            if let Some(problem) = answers.into_iter().find_map(Result::err)
                && !std::mem::replace(&mut warned, true)
            {
                tracing::warn!("telemetry is being lost: {}", problem.message());
            }
            if is_last {
                return;
            }
        }
    }

    async fn call(&self, method: &str, message: Vec<u8>) -> Result<()> {
        // An uncompressed message, after its length.
        let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = self.client.post(self.url.join(method)?).body(frame);
        let request = request.header("content-type", "application/grpc").header("te", "trailers");
        let (head, body) = Response::<Body>::from(send(request).await?).into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        let body = body.map_err(|error| Problem::new(error.to_string()))?;
        // An answer without a message may have its status among the headers.
        require_success(body.trailers().unwrap_or(&head.headers))?;
        // The answers for traces and for metrics have the same fields.
        let message = body.to_bytes();
        let answer = ExportTraceServiceResponse::decode(message.get(5..).unwrap_or_default())?;
        match answer.partial_success.filter(|partial| partial.rejected_spans > 0) {
            Some(partial) => Err(Problem::new(format!(
                "the collector rejected {} records: {}",
                partial.rejected_spans, partial.error_message
            ))),
            None => Ok(()),
        }
    }
}

fn require_success(fields: &HeaderMap) -> Result<()> {
    let field = |name| Some(percent_decode(fields.get(name)?.as_bytes()).decode_utf8_lossy());
    match field("grpc-status").as_deref() {
        Some("0") => Ok(()),
        Some(status) => {
            let reason = field("grpc-message").unwrap_or("no reason".into());
            Err(Problem::new(format!("the collector answered gRPC status {status}: {reason}")))
        }
        None => Err(Problem::new("the collector's answer has no gRPC status")),
    }
}

fn certificates(file: &Path) -> Result<Vec<Certificate>> {
    let hint = "point TFC_AGENT_OTLP_CERT_FILE at the PEM certificate of the collector's CA";
    let pem = fs_err::read(file).hint(hint)?;
    let found = Certificate::from_pem_bundle(pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&pem));
    let missing = || Problem::new(format!("`{}` holds no certificate", file.display())).hint(hint);
    found.ok().filter(|found| !found.is_empty()).ok_or_else(missing)
}
