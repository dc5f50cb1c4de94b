//! A client of the v2 API, for `outrider submit` and the administration commands.

pub(crate) mod canary;
mod locate;
mod policy_check;
mod resource;
mod state_file;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

pub(crate) use self::locate::{DEFAULT_HOST, addresses_of};
pub use self::locate::{Server, locate};
pub(crate) use self::policy_check::PolicyCheck;
pub use self::resource::{Resource, link};
pub(crate) use self::state_file::StateFile;
use crate::net::{CallError, Repeat, read_body, send, with_file_body, with_retries};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);
/// For a call that has the server work through a large state.
const LONG_ANSWER_TIMEOUT: Duration = Duration::from_secs(30 * 60);
#[cfg(feature = "server")]
const LONGEST_TRANSFER: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_ANSWER_BYTES: usize = 64 << 20;
const PAGE_SIZE: &str = "100";
const MAX_PAGES: u64 = 10_000;

/// The segments of a path beneath `/api/v2/`. Each is escaped, so a `/` in a name adds no segment.
pub type Route<'a> = &'a [&'a str];
pub type Query<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone)]
pub struct Api {
    pub http: reqwest::Client,
    /// The server's URL, without a trailing `/`.
    pub address: String,
    pub organization: String,
    /// For how long a call is repeated while the server is out of reach.
    pub patience: Duration,
    token: Secret,
    token_source: String,
}

impl Api {
    pub fn new(http: reqwest::Client, server: Server, organization: String) -> Self {
        let Server { address, token, token_source } = server;
        Self { http, address, organization, patience: Duration::from_secs(2), token, token_source }
    }

    pub(crate) fn token(&self) -> &Secret {
        &self.token
    }

    /// The route of the organization's `collection`.
    pub fn all<'a>(&'a self, collection: &'a str) -> [&'a str; 3] {
        ["organizations", &self.organization, collection]
    }

    /// The organization under its own name. A route that names it answers with the name that was
    /// asked for, which may be `default`.
    pub(crate) async fn own_organization(&self) -> Result<Resource> {
        let found = self.list(&["organizations"], &[]).await?.pop();
        found.ok_or_else(|| Problem::new("the server lists no organization"))
    }

    pub async fn workspace(&self, name: &str) -> Result<Resource> {
        self.read(&["organizations", &self.organization, "workspaces", name])
            .await
            .explain(format_args!("cannot read the workspace `{name}`"))
            .hint("`outrider workspace list` shows those that this token may read")
    }

    /// Finds a resource by name or id, in a collection that has no route by name.
    pub async fn named(&self, collection: &str, noun: &str, name: &str) -> Result<Resource> {
        let all = self.list(&self.all(collection), &[]).await?;
        all.into_iter().find(|found| found.text("name") == name || found.id == name).ok_or_else(
            || {
                Problem::new(format!("there is no {noun} `{name}`"))
                    .hint(format!("`outrider {noun} list` shows them"))
            },
        )
    }

    pub async fn read(&self, route: Route<'_>) -> Result<Resource> {
        Resource::of(self.call(Method::GET, route, &[], None).await?["data"].take())
    }

    pub async fn list(&self, route: Route<'_>, query: Query<'_>) -> Result<Vec<Resource>> {
        self.items(route, query, usize::MAX).await?.into_iter().map(Resource::of).collect()
    }

    /// The first `limit` items of a list, from as many pages as that takes.
    pub async fn items(
        &self,
        route: Route<'_>,
        query: Query<'_>,
        limit: usize,
    ) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let number = page.to_string();
            let query = [query, &[("page[number]", &number), ("page[size]", PAGE_SIZE)]].concat();
            let mut answer = self.call(Method::GET, route, &query, None).await?;
            items.append(answer["data"].as_array_mut().unwrap_or(&mut Vec::new()));
            // The audit trail is the one list that is not JSON:API.
            let next =
                [&answer["meta"]["pagination"]["next-page"], &answer["pagination"]["next_page"]];
            if items.len() >= limit || next.into_iter().all(Value::is_null) {
                items.truncate(limit);
                return Ok(items);
            }
        }
        Err(Problem::new(format!("the list has more than {MAX_PAGES} pages")).hint("narrow it"))
    }

    pub async fn create(&self, route: Route<'_>, data: Value) -> Result<Resource> {
        Resource::of(self.change(Method::POST, route, data).await?["data"].take())
    }

    pub async fn update(&self, route: Route<'_>, data: Value) -> Result<Resource> {
        Resource::of(self.change(Method::PATCH, route, data).await?["data"].take())
    }

    pub async fn delete(&self, route: Route<'_>) -> Result<()> {
        self.call(Method::DELETE, route, &[], None).await.map(drop)
    }

    pub async fn change(&self, method: Method, route: Route<'_>, data: Value) -> Result<Value> {
        self.call(method, route, &[], Some(json!({"data": data}))).await
    }

    /// `POST <route>/actions/<action>`
    pub async fn act(&self, route: Route<'_>, action: &str, body: Value) -> Result<Value> {
        self.call(Method::POST, &[route, &["actions", action]].concat(), &[], Some(body)).await
    }

    /// Posts a file of this size, or no body, and waits long for the answer.
    pub(crate) async fn post_file(
        &self,
        route: Route<'_>,
        query: Query<'_>,
        file: Option<(&Arc<File>, u64)>,
    ) -> Result<Value> {
        let url = self.url(route)?;
        let attempt = || async {
            let mut request = self.authorized(Method::POST, url.clone()).query(query);
            if let Some((file, size)) = file {
                request = with_file_body(request, file.clone(), size);
            }
            read_body(send(request.timeout(LONG_ANSWER_TIMEOUT)).await?, MAX_ANSWER_BYTES).await
        };
        let answer = with_retries(self.patience, Repeat::OnlyIfUnheard, attempt).await;
        self.json_in(&answer.map_err(|error| self.advise(error))?)
    }

    /// Like [`Self::change`]. The inner error is the server's refusal of what was sent.
    #[cfg(feature = "server")]
    pub(crate) async fn offer(
        &self,
        method: Method,
        route: Route<'_>,
        data: Value,
    ) -> Result<Result<Value>> {
        match self.exchange(method, route, &[], Some(json!({"data": data}))).await {
            Ok(answer) => self.json_in(&answer).map(Ok),
            Err(error) if error.refuses_content() => Ok(Err(error.problem)),
            Err(error) => Err(self.advise(error)),
        }
    }

    #[cfg(feature = "server")]
    pub(crate) fn has_token(&self, token: &Secret) -> bool {
        self.token.expose() == token.expose()
    }

    /// Returns the answer's JSON, or `Null` for an empty answer.
    async fn call(
        &self,
        method: Method,
        route: Route<'_>,
        query: Query<'_>,
        body: Option<Value>,
    ) -> Result<Value> {
        let answer = self.exchange(method, route, query, body).await;
        self.json_in(&answer.map_err(|error| self.advise(error))?)
    }

    async fn exchange(
        &self,
        method: Method,
        route: Route<'_>,
        query: Query<'_>,
        body: Option<Value>,
    ) -> Result<Vec<u8>, CallError> {
        let repeat = if method == Method::GET { Repeat::Idempotent } else { Repeat::OnlyIfUnheard };
        let url = self.url(route)?;
        let attempt = || async {
            let mut request = self.authorized(method.clone(), url.clone()).query(query);
            if let Some(body) = &body {
                request = request.header(CONTENT_TYPE, "application/vnd.api+json").json(body);
            }
            read_body(send(request.timeout(ANSWER_TIMEOUT)).await?, MAX_ANSWER_BYTES).await
        };
        with_retries(self.patience, repeat, attempt).await
    }

    fn json_in(&self, answer: &[u8]) -> Result<Value> {
        if answer.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(answer).ok().filter(Value::is_object).ok_or_else(|| {
            Problem::new(format!("{} does not answer as Outrider's server does", self.address))
                .hint("check --address or TFE_ADDRESS")
        })
    }

    /// Sends a POST once, with this file or no body, and returns the response unread.
    #[cfg(feature = "server")]
    pub(crate) async fn post_and_open(
        &self,
        route: Route<'_>,
        query: Query<'_>,
        file: Option<File>,
    ) -> Result<Response> {
        let mut request = self.authorized(Method::POST, self.url(route)?).query(query);
        if let Some(file) = file {
            let size = file.metadata()?.len();
            request = with_file_body(request, Arc::new(file), size).timeout(LONGEST_TRANSFER);
        }
        send(request).await.map_err(|error| self.advise(error))
    }

    /// Sends a GET and returns the response unread, for a body that is too large to hold in memory.
    pub async fn open(&self, route: Route<'_>) -> Result<Response> {
        let url = self.url(route)?;
        let attempt = || send(self.authorized(Method::GET, url.clone()));
        with_retries(self.patience, Repeat::Idempotent, attempt).await.map_err(|e| self.advise(e))
    }

    fn authorized(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url).bearer_auth(self.token.expose())
    }

    fn url(&self, route: Route<'_>) -> Result<Url> {
        api_url(&self.address, route)
    }

    fn advise(&self, error: CallError) -> Problem {
        match error.status {
            Some(StatusCode::UNAUTHORIZED) => error.problem.hint(format!(
                "the token came from {}; an operator makes a new one with `outrider token create --user NAME`",
                self.token_source
            )),
            Some(StatusCode::FORBIDDEN) => {
                error.problem.hint("`outrider user show` lists your rights, and an operator grants more")
            }
            Some(_) => error.problem,
            None => error.problem.hint("check that the server runs, and --address or TFE_ADDRESS"),
        }
    }
}

/// The URL of a route on the server at `address`.
pub(crate) fn api_url(address: &str, route: Route<'_>) -> Result<Url> {
    if let Some(name) = route.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
        return Err(Problem::new(format!("{name:?} is not a name")));
    }
    let mut url = Url::parse(address)?;
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(["api", "v2"]).extend(route);
    }
    Ok(url)
}
