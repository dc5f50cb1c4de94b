//! Stands before the source. It injects faults, serves files from a second host as Terraform
//! Enterprise does, and adds documents that only Terraform Enterprise has.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::stream;
use serde_json::Value;

use crate::server::harness::Site;
use crate::support::{Launch, WebSite, eventually};

#[derive(Default)]
pub struct Script {
    /// The bodies for paths beneath `/api/v2/`, which the source is not asked for.
    pub canned: HashMap<String, String>,
    /// What is added to the attributes of the resource with this id.
    pub attributes: HashMap<String, Value>,
    /// Requests that have this in their path get no answer, once so many have passed.
    stall: Option<(&'static str, usize)>,
    has_stalled: bool,
    /// Each request that could change the source.
    pub writes: Vec<String>,
    /// What a client should not have done.
    pub offences: Vec<String>,
    /// How many faults of each kind were injected.
    pub faults: [usize; 4],
    requests: usize,
    asked_to_wait: Option<(Uri, Instant)>,
}

pub struct Front {
    pub url: String,
    script: Arc<Mutex<Script>>,
    _sites: [WebSite; 2],
}

#[derive(Clone)]
struct Shared {
    source: String,
    token: String,
    script: Arc<Mutex<Script>>,
    http: reqwest::Client,
}

impl Front {
    pub fn of(source: &Site) -> Self {
        let shared = Shared {
            source: source.address.clone(),
            token: format!("Bearer {}", source.api.token),
            script: Arc::default(),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
        };
        let (script, for_files) = (shared.script.clone(), shared.clone());
        let files = WebSite::plain(
            Router::new().fallback(async move |uri, headers| for_files.file(uri, headers).await),
        );
        let port = files.port;
        let api =
            WebSite::plain(Router::new().fallback(async move |method, uri, headers, body| {
                shared.api(port, method, uri, headers, body).await
            }));
        Self { url: format!("http://127.0.0.1:{}", api.port), script, _sites: [files, api] }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn can(&self, path: &str, data: Value) {
        self.script().canned.insert(path.to_owned(), serde_json::json!({"data": data}).to_string());
    }

    /// Kills `command` once it waits for a request with `part` in its path, after `count` of them.
    pub fn kill_at(&self, mut command: Command, part: &'static str, count: usize) {
        self.script().stall = Some((part, count));
        let running = command.start();
        eventually("a request stalls", || self.script().has_stalled.then_some(()));
        drop(running);
        let script = &mut *self.script();
        (script.stall, script.has_stalled) = (None, false);
    }
}

impl Shared {
    /// Returns the fault that this request gets, if it gets one.
    async fn admit(&self, uri: &Uri) -> Option<usize> {
        let (stalls, fault) = {
            let script = &mut *self.script.lock().unwrap();
            if script
                .asked_to_wait
                .as_ref()
                .is_some_and(|(to, until)| to == uri && Instant::now() < *until)
            {
                script.offences.push(format!("{uri} came before its Retry-After"));
            }
            let stall = script.stall.as_mut().filter(|(part, _)| uri.path().contains(part));
            let stalls =
                stall.is_some_and(|(_, left)| left.checked_sub(1).map(|it| *left = it).is_none());
            script.has_stalled |= stalls;
            script.requests += 1;
            let fault = script.requests.is_multiple_of(13).then_some(script.requests / 13 % 4);
            fault.into_iter().for_each(|kind| script.faults[kind] += 1);
            (stalls, fault)
        };
        if stalls {
            std::future::pending::<()>().await;
        }
        fault
    }

    fn refusal(&self, fault: Option<usize>, uri: &Uri) -> Option<Response> {
        let script = &mut *self.script.lock().unwrap();
        match fault? {
            0 if script.asked_to_wait.is_none() => {
                script.asked_to_wait = Some((uri.clone(), Instant::now() + Duration::from_secs(1)));
                Some((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response())
            }
            0 => Some(StatusCode::TOO_MANY_REQUESTS.into_response()),
            1 => Some((StatusCode::SERVICE_UNAVAILABLE, "<html>back soon").into_response()),
            _ => None,
        }
    }

    async fn api(
        &self,
        files: u16,
        method: Method,
        uri: Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> Response {
        if headers.get("authorization").is_none_or(|it| *it != self.token) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        if let Some(file) = uri.path().strip_prefix("/hosted_state") {
            return Redirect::temporary(&format!("http://127.0.0.1:{files}/hop{file}"))
                .into_response();
        }
        let fault = if method == Method::GET { self.admit(&uri).await } else { None };
        if let Some(refusal) = self.refusal(fault, &uri) {
            return refusal;
        }
        let path = uri.path().trim_start_matches("/api/v2/");
        if let Some(canned) = self.script.lock().unwrap().canned.get(path) {
            return canned.clone().into_response();
        }
        let url = format!("{}{uri}", self.source).replace("page%5Bsize%5D=100", "page%5Bsize%5D=2");
        let request = self.http.request(method.clone(), url).header("authorization", &self.token);
        let answer = request.body(body).send().await.unwrap();
        if method != Method::GET {
            // The source has acted, and the client is not told.
            self.admit(&uri).await;
            let writes = &mut self.script.lock().unwrap().writes;
            writes.push(format!("{method} {path}"));
            let is_first = writes.iter().filter(|it| it.ends_with(path)).count() == 1;
            return if is_first { StatusCode::BAD_GATEWAY } else { answer.status() }
                .into_response();
        }
        let (status, location) =
            (answer.status(), answer.headers().get("x-terraform-get").cloned());
        let mut body = answer.bytes().await.unwrap();
        if let Some(location) = location {
            let location = location
                .to_str()
                .unwrap()
                .replace(&self.source, &format!("http://127.0.0.1:{files}/hop"));
            return (status, [("x-terraform-get", location)]).into_response();
        }
        if let Ok(mut document) = serde_json::from_slice::<Value>(&body) {
            match document.get_mut("data") {
                Some(Value::Array(items)) => items.iter_mut().for_each(|item| self.disguise(item)),
                Some(item) => self.disguise(item),
                None => {}
            }
            body = document.to_string().into();
            if fault == Some(3) {
                return (status, body.slice(..body.len() / 2)).into_response();
            }
        }
        if fault.is_some() {
            (status, cut(body)).into_response()
        } else {
            (status, body).into_response()
        }
    }

    /// Takes away what Terraform Enterprise would not say, and adds what the test asks for.
    fn disguise(&self, resource: &mut Value) {
        let added = self
            .script
            .lock()
            .unwrap()
            .attributes
            .get(resource["id"].as_str().unwrap_or(""))
            .cloned();
        let Some(attributes) = resource["attributes"].as_object_mut() else { return };
        for own in ["md5", "lineage", "json-plan", "assessment-interval", "members", "rights"] {
            attributes.remove(own);
        }
        if let Some(Value::String(url)) = attributes.get_mut("hosted-state-download-url") {
            *url = url.replace(&self.source, "/hosted_state");
        }
        attributes.extend(added.and_then(|it| it.as_object().cloned()).unwrap_or_default());
    }

    async fn file(&self, uri: Uri, headers: HeaderMap) -> Response {
        if headers.contains_key("authorization") {
            self.script.lock().unwrap().offences.push("the host of files got a token".to_owned());
        }
        if let Some(file) = uri.path().strip_prefix("/hop") {
            return Redirect::temporary(&format!("/object{file}")).into_response();
        }
        let fault = self.admit(&uri).await;
        if let Some(refusal) = self.refusal(fault, &uri) {
            return refusal;
        }
        let url = uri.path().replacen("/object", &self.source, 1);
        let body = self.http.get(url).send().await.unwrap().bytes().await.unwrap();
        if fault.is_some() { cut(body).into_response() } else { body.into_response() }
    }
}

/// Half of the body, and then a broken connection.
fn cut(body: Bytes) -> Body {
    let half = stream::once(std::future::ready(Ok(body.slice(..body.len() / 2))));
    let end = stream::once(async {
        tokio::task::yield_now().await;
        Err(std::io::Error::other("cut"))
    });
    Body::from_stream(futures_util::StreamExt::chain(half, end))
}
