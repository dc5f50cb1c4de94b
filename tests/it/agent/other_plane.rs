//! A control plane that speaks the base protocol only, as the open servers for `tfc-agent` do.
//! Outrider's server cannot stand in for these, since it agrees to the additions.

use std::collections::{HashMap, VecDeque};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

pub const AGENT_TOKEN: &str = "token-of-the-pool";
pub const RUN_TOKEN: &str = "token-of-the-run";

pub struct OtherPlane {
    pub folder: Folder,
    pub site: WebSite,
    pub address: String,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub struct Books {
    pub jobs: VecDeque<String>,
    /// The files that it serves and receives, by the last segment of their URL.
    pub files: HashMap<String, Vec<u8>>,
    /// Takes state in the POST alone, as older servers do.
    pub wants_state_inline: bool,
    /// The next request with each prefix, such as `PUT /files/state`, gets that status instead.
    pub faults: Vec<(&'static str, u16)>,
    /// Requests with one of these prefixes get 503 for as long as it is listed.
    pub broken: Vec<&'static str>,
    pub requests: Vec<Request>,
}

pub struct Request {
    pub line: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub at: Instant,
}

impl OtherPlane {
    pub fn with(main_tf: &str) -> Self {
        Self::start(main_tf, WebSite::plain, |port| format!("http://127.0.0.1:{port}"))
    }

    pub fn start(main_tf: &str, serve: fn(Router) -> WebSite, address: fn(u16) -> String) -> Self {
        let books = Arc::<Mutex<Books>>::default();
        let site = serve(
            Router::new()
                .fallback(answer)
                .layer(DefaultBodyLimit::disable())
                .with_state(books.clone()),
        );
        let plane =
            Self { folder: Folder::with(main_tf), address: address(site.port), site, books };
        plane.upload("tar -C app -czf upload.tgz .");
        plane
    }

    /// Takes the `upload.tgz` that `script` makes for the configuration.
    pub fn upload(&self, script: &str) {
        self.folder.command("sh").args(["-c", script]).finish().succeeds();
        self.books()
            .files
            .insert("configuration".into(), std::fs::read(self.folder.path("upload.tgz")).unwrap());
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// The fields that every known control plane sends.
    pub fn job(&self, phase: &str) -> Value {
        let url = |name: &str| format!("{}/files/{name}?signature=signed-{name}", self.address);
        json!({"type": phase, "data": {
            "operation": phase, "run_id": "run-0a1b2c", "organization_name": "acme", "workspace_name": "net-dev",
            "token": RUN_TOKEN, "timeout": "300s", "configuration_version_url": url("configuration"),
            "filesystem_url": url("snapshot"), "terraform_log_url": url(&format!("{phase}-log")),
        }})
    }

    /// An agent as Nomad starts it, on a node of its own, with `job` waiting for it.
    pub fn agent(&self, job: &Value) -> Command {
        self.books().jobs.push_back(job.to_string());
        let mut agent = self.folder.outrider();
        agent
            .env("NOMAD_META_TFC_ADDRESS", &self.address)
            .env("NOMAD_META_TFC_AGENT_TOKEN", AGENT_TOKEN)
            .env(
                "NOMAD_META_TFC_AGENT_DATA_DIR",
                self.folder.path(job["type"].as_str().unwrap_or("node")),
            )
            .env("NOMAD_META_OUTRIDER_ALLOW_WRITE", self.folder.path("gates"));
        agent
    }

    /// Runs a plan that has changes, and returns the agent for its apply.
    pub fn planned(&self) -> Command {
        self.agent(&self.job("plan")).finish().succeeds();
        assert_eq!(self.result()["data"]["has_changes"], true, "{}", self.text("plan-log"));
        self.agent(&self.job("apply"))
    }

    /// The `job` of the last status report that had one.
    pub fn result(&self) -> Value {
        self.books()
            .requests
            .iter()
            .rev()
            .map(|request| &request.body["job"])
            .find(|job| !job.is_null())
            .unwrap()
            .clone()
    }

    pub fn text(&self, file: &str) -> String {
        String::from_utf8_lossy(self.books().files.get(file).map_or(&[], Vec::as_slice))
            .into_owned()
    }

    pub fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file))
            .unwrap_or_else(|_| panic!("no {file}: {}", self.text("apply-log")))
    }
}

async fn answer(
    State(books): State<Arc<Mutex<Books>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response {
    let mut books = books.lock().unwrap();
    let line = format!("{method} {}", uri.path());
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let token = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
    books.requests.push(Request {
        line: line.clone(),
        headers,
        body: body.clone(),
        at: Instant::now(),
    });

    if books.broken.iter().any(|start| line.starts_with(start)) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if let Some(index) = books.faults.iter().position(|(start, _)| line.starts_with(start)) {
        return (
            StatusCode::from_u16(books.faults.remove(index).1).unwrap(),
            [("retry-after", "1")],
        )
            .into_response();
    }
    for (prefix, expected) in [("/api/agent/", AGENT_TOKEN), ("/api/v2/", RUN_TOKEN)] {
        if uri.path().starts_with(prefix) && token != Some(format!("Bearer {expected}")) {
            return StatusCode::FORBIDDEN.into_response();
        }
    }
    let data = |data: Value| json!({"data": data}).to_string().into_response();
    match line.as_str() {
        "POST /api/agent/register" => r#"{"id": "agent-1", "pool_id": "apool-1"}"#.into_response(),
        "GET /api/agent/jobs" => {
            books.jobs.pop_front().ok_or(StatusCode::NO_CONTENT).into_response()
        }
        "PUT /api/agent/status" => "{}".into_response(),
        "GET /api/v2/organizations/acme/workspaces/net-dev" => data(json!({"id": "ws-1"})),
        "GET /api/v2/workspaces/ws-1/current-state-version"
            if books.files.contains_key("state") =>
        {
            data(json!({"attributes": {"hosted-state-download-url": "/files/state"}}))
        }
        "POST /api/v2/workspaces/ws-1/state-versions" => {
            match (books.wants_state_inline, body["data"]["attributes"]["state"].as_str()) {
                (false, _) => {
                    data(json!({"attributes": {"hosted-state-upload-url": "/files/state"}}))
                }
                (true, None) => StatusCode::UNPROCESSABLE_ENTITY.into_response(),
                (true, Some(state)) => {
                    books.files.insert("state".into(), BASE64_STANDARD.decode(state).unwrap());
                    data(json!({}))
                }
            }
        }
        _ => file(&mut books, &method, uri.path(), &bytes),
    }
}

fn file(books: &mut Books, method: &Method, path: &str, bytes: &[u8]) -> Response {
    let Some(name) = path.strip_prefix("/files/").map(str::to_owned) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    match *method {
        Method::PUT => drop(books.files.insert(name, bytes.to_vec())),
        Method::PATCH => books.files.entry(name).or_default().extend(bytes),
        _ => return books.files.get(&name).cloned().ok_or(StatusCode::NOT_FOUND).into_response(),
    }
    StatusCode::OK.into_response()
}
