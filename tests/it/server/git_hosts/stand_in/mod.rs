//! Stand-ins for GitHub and GitLab, which cannot run here. Each has the repository `acme/infra`, serves
//! it through Git's own program, and answers only with the members that Outrider reads.

mod github;
mod gitlab;
mod records;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use github::APP_ID;
use records::{Call, Records};
pub use records::{Pull, TOKEN};

use crate::support::{Launch, Scratch, WebSite, clean_command, http, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    GitHub,
    GitLab,
}

pub struct StandIn {
    dialect: Dialect,
    records: Arc<Mutex<Records>>,
    /// It holds the repository, with a work tree in which commits are made.
    root: Scratch,
    site: WebSite,
}

impl StandIn {
    pub fn start(dialect: Dialect, files: &[(&str, &str)]) -> Self {
        let (records, root) = (Arc::new(Mutex::new(Records::default())), Scratch::new());
        let (shared, folder) = (records.clone(), root.root().to_owned());
        let serve = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            if uri.path().starts_with("/api/") {
                return answer(dialect, &mut shared.lock().unwrap(), method, &uri, &headers, &body);
            }
            let login = if dialect == Dialect::GitHub { "x-access-token" } else { "oauth2" };
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{login}:{TOKEN}")));
            if headers.get("authorization").is_none_or(|given| *given != basic) {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            let mut git = clean_command("git");
            git.arg("http-backend").env("GIT_PROJECT_ROOT", &folder);
            serve_git(git, &method, &uri, &headers, &body)
        };
        let host =
            Self { dialect, records, root, site: WebSite::plain(Router::new().fallback(serve)) };
        host.root.write("acme/infra.git/.keep", "");
        host.git("init -q -b main");
        host.commit(files);
        host.git("branch change");
        host
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.site.port)
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }

    #[track_caller]
    pub fn git(&self, line: &str) -> String {
        let mut git = self.root.command("git");
        git.args([
            "-C",
            "acme/infra.git",
            "-c",
            "user.name=Test",
            "-c",
            "user.email=t@example.com",
        ]);
        git.args(line.split(' ')).finish().succeeds().stdout.trim().to_owned()
    }

    fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.root.write(&format!("acme/infra.git/{path}"), content);
        }
        self.git("add .");
        self.git("commit -q -m Change");
        self.git("rev-parse HEAD")
    }

    /// Pushes to the pull request of this number, which is opened if it is new. Returns its head.
    pub fn push(&self, number: u64, is_fork: bool, files: &[(&str, &str)]) -> String {
        self.git("checkout -q change");
        let head = self.commit(files);
        self.git("checkout -q main");
        let refs = if self.dialect == Dialect::GitHub { "pull" } else { "merge-requests" };
        self.git(&format!("update-ref refs/{refs}/{number}/head {head}"));
        let mut records = self.records();
        let pull =
            records.pulls.entry(number).or_insert_with(|| Pull { is_fork, ..Pull::onto("main") });
        pull.heads.push((head.clone(), Timestamp::now()));
        head
    }

    pub fn approve(&self, number: u64, user: u64) {
        let mut records = self.records();
        let pull = records.pulls.get_mut(&number).unwrap();
        pull.approvals.push((user, pull.head().to_owned(), Timestamp::now()));
    }

    pub fn merge(&self, number: u64) -> String {
        let mut records = self.records();
        self.git("merge -q --no-ff -m Merge change");
        let commit = self.git("rev-parse HEAD");
        records.pulls.get_mut(&number).unwrap().merged_as = Some(commit.clone());
        commit
    }

    /// Calls the one webhook, with its own secret or with `wrong`. Returns the answer's status.
    pub fn send_event(&self, wrong: Option<&str>) -> u16 {
        let hooks = Vec::from_iter(self.records().hooks.values().cloned());
        let [hook] = &hooks[..] else { panic!("not one webhook: {hooks:?}") };
        let secret = |own: &Value| wrong.map_or_else(|| text(own), str::to_owned);
        let request = match self.dialect {
            Dialect::GitHub => {
                let signature = github::signature(&secret(&hook["config"]["secret"]), "{}");
                http().post(text(&hook["config"]["url"])).header("x-hub-signature-256", signature)
            }
            Dialect::GitLab => {
                http().post(text(&hook["url"])).header("x-gitlab-token", secret(&hook["token"]))
            }
        };
        request.body("{}").send().unwrap().status().as_u16()
    }
}

/// What both APIs do alike: rate limits, pages and conditional requests.
fn answer(
    dialect: Dialect,
    records: &mut Records,
    method: Method,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> Response {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let Query(query) = Query::<BTreeMap<String, String>>::try_from_uri(uri).unwrap();
    let prefix = if dialect == Dialect::GitHub { "/api/v3" } else { "/api/v4" };
    let mut call = Call {
        method: method.to_string(),
        path: uri.path().strip_prefix(prefix).unwrap().to_owned(),
        query,
        token: header("authorization").trim_start_matches("Bearer ").to_owned(),
        body: serde_json::from_slice(body).unwrap_or_default(),
        ..Call::default()
    };
    let mut extra = Vec::new();
    let limit = records.limited_until.filter(|until| *until > Timestamp::now().as_second());
    (call.status, call.answer) = match (dialect, limit) {
        (Dialect::GitHub, Some(until)) => {
            extra.push(("x-ratelimit-remaining", "0".to_owned()));
            extra.push(("x-ratelimit-reset", until.to_string()));
            (403, json!({"message": "API rate limit exceeded"}))
        }
        (Dialect::GitLab, Some(until)) => {
            extra.push(("retry-after", (until - Timestamp::now().as_second()).to_string()));
            (429, json!("Retry later"))
        }
        (Dialect::GitHub, None) => github::answer(records, &call),
        (Dialect::GitLab, None) => gitlab::answer(records, &call),
    };
    if let Value::Array(all) = &mut call.answer {
        let number =
            |name: &str, usual| call.query.get(name).map_or(usual, |it| it.parse().unwrap());
        let (size, page) = (number("per_page", 20usize).min(100), number("page", 1));
        if all.len() > size * page {
            extra.push(("link", format!(r#"<{}?page={}>; rel="next""#, uri.path(), page + 1)));
        }
        *all = all.drain(..).skip(size * (page - 1)).take(size).collect();
    }
    let etag = format!(r#"W/"{}""#, hex::encode(Sha256::digest(call.answer.to_string())));
    if call.status == 200 && method == Method::GET {
        call.status = if header("if-none-match") == etag { 304 } else { 200 };
        extra.push(("etag", etag));
    }
    let body =
        if [204, 304].contains(&call.status) { String::new() } else { call.answer.to_string() };
    let status = StatusCode::from_u16(call.status).unwrap();
    records.calls.push(call);
    (status, AppendHeaders(extra), body).into_response()
}

/// Runs `git http-backend` as a CGI program.
fn serve_git(
    mut git: Command,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> Response {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    git.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(body).unwrap();
    let output = child.wait_with_output().unwrap().stdout;
    let end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let head = String::from_utf8_lossy(&output[..end]);
    assert!(!head.contains("Status:"), "{uri}: {head}");
    let kind = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap();
    ([("content-type", kind.to_owned())], output[end + 4..].to_vec()).into_response()
}
