//! A backend that Terraform writes at most every 20 s, where it rewrites a local file after each
//! resource.
//!
//! The agent answers the two calls of the `consul` backend, on a socket in the run's own directory.
//! Of Terraform's backends that know workspaces, it alone needs no network, no credential and no
//! more than that. Each state that comes is written to the state file, so the socket gives run code
//! nothing that the file does not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::BASE64_STANDARD;
use base64::read::DecoderReader;
use base64::write::EncoderWriter;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rmpv::Value;
use tokio::net::UnixListener;
use tokio::sync::OnceCell;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::MAX_STATE_BYTES;
use super::fetch::LiveState;
use crate::net::file_chunks;
use crate::problem::{Problem, Result};
use crate::runner::environment::Variables;
use crate::runner::workdir::files::{blocking, open_regular, reopen_for_writing};

pub const KIND: &str = "consul";

/// The settings that are left unset. Terraform wants every one named, and has had the same since 1.0.
const UNSET: [&str; 7] =
    ["access_token", "ca_file", "cert_file", "datacenter", "gzip", "http_auth", "key_file"];

/// What stands before the state, in a write and in the answer to a read.
const VALUE_KEY: &str = "\"Value\":\"";
const MAX_HEAD_BYTES: u64 = 4096;
const WRITTEN: &str = r#"{"Results":[{"KV":{}}]}"#;

const MAX_CONNECTIONS: usize = 4;

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Backend {
    listener: UnixListener,
    files: Arc<Files>,
    /// The answer to every read. After the first write, Terraform reads only to see whether the
    /// value is split into parts.
    first_state: OnceCell<Arc<File>>,
    was_called: AtomicBool,
}

struct Files {
    state: Mutex<File>,
    /// Where a state waits until it is complete. That has room for several.
    directory: PathBuf,
}

/// The backend's settings, in MessagePack, for the socket as the run sees it.
pub fn settings(socket: &Path) -> Result<Vec<u8>> {
    let set = [
        ("address", Value::from(format!("unix://{}", socket.display()))),
        ("lock", false.into()),
        ("path", "state".into()),
        ("scheme", "http".into()),
    ];
    let all = set.into_iter().chain(UNSET.map(|name| (name, Value::Nil)));
    let mut bytes = Vec::new();
    let map = Value::Map(all.map(|(name, value)| (name.into(), value)).collect());
    rmpv::encode::write_value(&mut bytes, &map)?;
    Ok(bytes)
}

/// Keeps Terraform from asking a proxy for the socket, whose path it takes for a host's name.
pub fn bypass_proxy(env: &mut Variables) {
    let given = |names: [&'static str; 2]| {
        names.into_iter().find(|name| env.get(*name).is_some_and(|value| !value.is_empty()))
    };
    if given(["HTTP_PROXY", "http_proxy"]).is_none() {
        return;
    }
    let name = given(["NO_PROXY", "no_proxy"]).unwrap_or("NO_PROXY");
    let hosts = env.entry(name.to_owned()).or_default();
    hosts.push_str(if hosts.is_empty() { ".sock" } else { ",.sock" });
}

impl Backend {
    pub fn new(live: &LiveState, listener: UnixListener) -> Result<Self> {
        let state = Mutex::new(reopen_for_writing(&open_regular(&live.root, &live.file)?)?);
        let files = Arc::new(Files { state, directory: live.root.clone() });
        Ok(Self { listener, files, first_state: OnceCell::new(), was_called: false.into() })
    }

    /// Whether the engine has come as far as its backend. Until then it can have changed nothing.
    pub fn was_called(&self) -> bool {
        self.was_called.load(Ordering::Relaxed)
    }

    pub async fn serve<Never>(&self) -> Never {
        let accepted = futures_util::stream::poll_fn(|it| self.listener.poll_accept(it).map(Some));
        let served = accepted.try_for_each_concurrent(MAX_CONNECTIONS, |(engine, _)| async {
            let service = service_fn(|request| self.answer(request));
            let _ = http1::Builder::new().serve_connection(TokioIo::new(engine), service).await;
            Ok(())
        });
        // The first answer is made while the engine starts.
        if let (Err(error), _) = tokio::join!(served, self.first_state()) {
            tracing::warn!("the engine's backend takes no more connections: {error}");
        }
        std::future::pending().await
    }

    async fn answer(&self, request: Request<Incoming>) -> hyper::http::Result<Response<Body>> {
        self.was_called.store(true, Ordering::Relaxed);
        let answered = match (request.method(), request.uri().path()) {
            (&Method::GET, path) if path.starts_with("/v1/kv/") => self.read().await,
            (&Method::PUT, "/v1/txn") => self.write(request.into_body()).await,
            _ => Err(Problem::new("the agent's backend does not know this call")),
        };
        let response =
            Response::builder().header("X-Consul-Index", 1).header("X-Consul-LastContact", 0);
        match answered {
            Ok(body) => response.body(body),
            Err(problem) => {
                response.status(StatusCode::INTERNAL_SERVER_ERROR).body(text(problem.to_string()))
            }
        }
    }

    async fn first_state(&self) -> Result<Arc<File>> {
        let files = self.files.clone();
        let encode = || blocking(move || Ok(Arc::new(files.encode()?)));
        self.first_state.get_or_try_init(encode).await.cloned()
    }

    async fn read(&self) -> Result<Body> {
        let answer = self.first_state().await?;
        let chunks = file_chunks(answer.clone(), answer.metadata()?.len());
        Ok(StreamBody::new(chunks.map_ok(|chunk| Frame::data(chunk.into()))).boxed_unsync())
    }

    async fn write(&self, body: Incoming) -> Result<Body> {
        let chunks = body.into_data_stream().map(|chunk| chunk.map_err(io::Error::other));
        let (body, files) = (SyncIoBridge::new(StreamReader::new(chunks)), self.files.clone());
        blocking(move || Ok(files.store(BufReader::new(body))?)).await?;
        Ok(text(WRITTEN.to_owned()))
    }
}

fn text(text: String) -> Body {
    Full::from(text).map_err(|never| match never {}).boxed_unsync()
}

impl Files {
    /// The answer to a read. The state is compressed, since Terraform would parse it once more to
    /// find out that it is not a list of parts.
    fn encode(&self) -> io::Result<File> {
        let mut answer = BufWriter::new(tempfile::tempfile_in(&self.directory)?);
        write!(answer, "[{{{VALUE_KEY}")?;
        let base64 = EncoderWriter::new(&mut answer, &BASE64_STANDARD);
        let mut gzip = GzEncoder::new(base64, Compression::fast());
        let mut state = self.state.lock();
        state.rewind()?;
        io::copy(&mut (&*state).take(MAX_STATE_BYTES), &mut gzip)?;
        gzip.finish()?.finish()?.write_all(b"\"}]")?;
        Ok(answer.into_inner()?)
    }

    /// Replaces the state file's content with the value in a write, once all of that has come.
    fn store(&self, mut body: impl BufRead) -> io::Result<()> {
        let (mut head, mut limited) = (Vec::new(), body.by_ref().take(MAX_HEAD_BYTES));
        while !head.ends_with(VALUE_KEY.as_bytes()) {
            if limited.read_until(b'"', &mut head)? == 0 {
                return Err(io::Error::other("the write has no value"));
            }
        }
        let mut new = BufWriter::with_capacity(64 << 10, tempfile::tempfile_in(&self.directory)?);
        let value = DecoderReader::new(UntilQuote(&mut body), &BASE64_STANDARD);
        if io::copy(&mut value.take(MAX_STATE_BYTES + 1), &mut new)? > MAX_STATE_BYTES {
            return Err(io::Error::other("the state exceeds 1 GiB"));
        }
        io::copy(&mut body.take(MAX_HEAD_BYTES), &mut io::sink())?;

        let (mut new, mut state) = (new.into_inner()?, self.state.lock());
        new.rewind()?;
        state.set_len(0)?;
        state.rewind()?;
        io::copy(&mut new, &mut *state).map(drop)
    }
}

/// Reads the rest of a JSON string that has no escapes.
struct UntilQuote<R>(R);

impl<R: BufRead> Read for UntilQuote<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let available = self.0.fill_buf()?;
        if available.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let available = &available[..available.len().min(buffer.len())];
        let count = memchr::memchr(b'"', available).unwrap_or(available.len());
        buffer[..count].copy_from_slice(&available[..count]);
        self.0.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_write_replaces_the_state() {
        let directory = tempfile::tempdir().unwrap();
        let mut state = tempfile::NamedTempFile::new().unwrap();
        state.write_all(b"the earlier state").unwrap();
        let file = Mutex::new(state.reopen().unwrap());
        let files = Files { state: file, directory: directory.path().to_owned() };
        let write =
            br#"[{"KV":{"Verb":"set","Key":"state-env:Value","Value":"bmV3ZXI=","Flags":0}}]"#;
        let end_of_value = write.len() - br#"","Flags":0}}]"#.len();

        for length in 0..=end_of_value {
            assert!(files.store(&write[..length]).is_err(), "{length} bytes passed");
            assert_eq!(std::fs::read(&state).unwrap(), b"the earlier state");
        }
        files.store(&write[..]).unwrap();
        assert_eq!(std::fs::read(&state).unwrap(), b"newer");
    }
}
