//! The server that an organization comes from, read as Terraform Enterprise's API is documented.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::files::nameless_file;
use crate::client::{Query, Resource, Route, Server, api_url};
use crate::net::{
    CallError, Network, Repeat, read_body, require_success, save_body, send, with_retries,
};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::MAX_STATE_BYTES;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_ANSWER_BYTES: usize = 256 << 20;
const MAX_PAGES: u64 = 10_000;
const MAX_REDIRECTS: usize = 10;
/// After this many calls in a row have run out of patience, the source is taken to be down.
const MAX_FAILURES_IN_A_ROW: u8 = 4;

pub(crate) struct Source {
    pub organization: String,
    pub url: Url,
    http: Client,
    server: Server,
    patience: Duration,
    failures_in_a_row: Cell<u8>,
}

impl Source {
    pub fn new(
        network: &Network,
        server: Server,
        organization: String,
        patience: Duration,
    ) -> Result<Self> {
        // reqwest puts the token back on a redirect within the host that it was redirected to.
        let http = network.builder()?.redirect(Policy::none()).build()?;
        let url = Url::parse(&server.address)?;
        Ok(Self { organization, url, http, server, patience, failures_in_a_row: Cell::new(0) })
    }

    /// The name by which a configuration knows the source.
    pub fn host(&self) -> &str {
        self.url.authority()
    }

    /// The route of the organization's `collection`.
    pub fn all<'a>(&'a self, collection: &'a str) -> [&'a str; 3] {
        ["organizations", &self.organization, collection]
    }

    pub async fn read(&self, route: Route<'_>) -> Result<Resource> {
        self.find(route).await?.ok_or_else(|| not_shown(route))
    }

    /// `None` stands for 404, which also is the answer to a token that lacks a right.
    pub async fn find(&self, route: Route<'_>) -> Result<Option<Resource>> {
        let document = self.json(&self.api(route)?).await?;
        document.map(|mut document| Resource::of(document["data"].take())).transpose()
    }

    pub async fn list(&self, route: Route<'_>, query: Query<'_>) -> Result<Vec<Resource>> {
        self.find_list(route, query, |item| item).await?.ok_or_else(|| not_shown(route))
    }

    /// Every page of a list. Only what `reduce` makes of each item is kept.
    pub async fn find_list<T>(
        &self,
        route: Route<'_>,
        query: Query<'_>,
        reduce: impl Fn(Resource) -> T,
    ) -> Result<Option<Vec<T>>> {
        let (mut items, mut seen) = (Vec::new(), HashSet::new());
        for page in 1..=MAX_PAGES {
            let mut url = self.api(route)?;
            let paging = [("page[number]", page.to_string()), ("page[size]", "100".to_owned())];
            url.query_pairs_mut().extend_pairs(query).extend_pairs(paging);
            let Some(mut document) = self.json(&url).await? else {
                return if page == 1 { Ok(None) } else { Err(not_shown(route)) };
            };
            let Value::Array(found) = document["data"].take() else {
                return Err(Problem::new(format!("`{}` is no list", route.join("/"))));
            };
            for item in found {
                // An item that is added meanwhile pushes another onto the next page too.
                let item = Resource::of(item)?;
                if seen.insert(item.id.clone()) {
                    items.push(reduce(item));
                }
            }
            let next = [&document["meta"]["pagination"]["next-page"], &document["links"]["next"]];
            if next.into_iter().all(Value::is_null) {
                return Ok(Some(items));
            }
        }
        Err(Problem::new(format!("`{}` has more than {MAX_PAGES} pages", route.join("/"))))
    }

    /// The only request that changes the source. Its outcome has to be read back, since an answer
    /// can be lost.
    pub async fn lock(&self, workspace: &str, reason: &str) -> Result<()> {
        let url = self.api(&["workspaces", workspace, "actions", "lock"])?;
        let attempt = || {
            let request = self.authorized(self.http.post(url.clone()), &url);
            let request = request.header(CONTENT_TYPE, "application/vnd.api+json");
            send(request.json(&json!({"reason": reason})).timeout(ANSWER_TIMEOUT))
        };
        Ok(with_retries(self.patience, Repeat::Idempotent, attempt).await.map(drop)?)
    }

    pub fn api(&self, route: Route<'_>) -> Result<Url> {
        api_url(&self.server.address, route)
    }

    pub async fn json(&self, url: &Url) -> Result<Option<Value>> {
        let read = async |response| {
            let body = read_body(response, MAX_ANSWER_BYTES).await?;
            match serde_json::from_slice(&body) {
                Err(error) if error.is_eof() => Err(CallError::cut_short()),
                parsed => parsed.map_err(|_| {
                    let problem = Problem::new(format!("{} does not answer in JSON", self.host()));
                    problem.hint("check --from").into()
                }),
            }
        };
        self.get(url, read).await
    }

    /// Streams a file to disk.
    pub async fn download(&self, url: &Url) -> Result<Option<File>> {
        let save = async |response| {
            let (file, path) = nameless_file()?;
            save_body(response, &path, MAX_STATE_BYTES, |_| ()).await.map(|()| file)
        };
        self.get(url, save).await
    }

    /// Repeats the request, and `read` with it, until both have succeeded. `None` stands for 404.
    pub async fn get<T>(
        &self,
        url: &Url,
        read: impl AsyncFn(Response) -> Result<T, CallError>,
    ) -> Result<Option<T>> {
        if self.failures_in_a_row.get() >= MAX_FAILURES_IN_A_ROW {
            return Err(Problem::new(format!("{} has stopped answering", self.host())));
        }
        let attempt = || async { read(self.follow(url.clone()).await?).await };
        let outcome = with_retries(self.patience, Repeat::Idempotent, attempt).await;
        let has_failed = outcome.as_ref().is_err_and(|error| !error.is_lasting());
        self.failures_in_a_row.update(|count| if has_failed { count.saturating_add(1) } else { 0 });
        match outcome {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.status == Some(StatusCode::NOT_FOUND) => Ok(None),
            Err(error) if error.status == Some(StatusCode::UNAUTHORIZED) => {
                let from = &self.server.token_source;
                Err(error.problem.hint(format!("the source's token came from {from}")))
            }
            Err(error) => Err(error.problem),
        }
    }

    async fn follow(&self, mut url: Url) -> Result<Response, CallError> {
        for _ in 0..=MAX_REDIRECTS {
            let request = self.authorized(self.http.get(url.clone()), &url).send();
            let response = tokio::time::timeout(ANSWER_TIMEOUT, request).await;
            let response = response.map_err(|_| CallError::stalled(ANSWER_TIMEOUT))??;
            let next = response.headers().get(LOCATION).and_then(|to| to.to_str().ok());
            match next.filter(|_| response.status().is_redirection()) {
                Some(next) => url = url.join(next).explain("cannot follow a redirect")?,
                None => return require_success(response).await,
            }
        }
        Err(Problem::new(format!("there are more than {MAX_REDIRECTS} redirects")).into())
    }

    /// Files often lie on another host, whose URLs are signed. It gets no token.
    fn authorized(&self, request: RequestBuilder, url: &Url) -> RequestBuilder {
        if url.origin() == self.url.origin() {
            request.bearer_auth(self.server.token.expose())
        } else {
            request
        }
    }
}

pub(super) fn not_shown(route: Route<'_>) -> Problem {
    Problem::new(format!("the source has no `{}`, or hides it from this token", route.join("/")))
        .hint("check --from-organization, and use the token of a user or a team that owns it")
}
