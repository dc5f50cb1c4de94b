//! One request of a browser: whose it is, what it says, and whether a form really came from here.

use std::collections::HashMap;
use std::str::FromStr;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::cookie::Cookie;
use futures_util::TryStreamExt;
use maud::{Markup, html};
use url::form_urlencoded;

use crate::protocol::Secret;
use crate::server::authz::{Principal, find_linked_workspace, token_holder};
use crate::server::base::{Context, Failure, FailureKind, Page, Result, fingerprint};
use crate::server::http::body::{Named, chunks};
use crate::server::http::client::{Client, header};
use crate::server::model::{TokenKey, Workspace};

const COOKIE_NAME: &str = "outrider_session";
const CSRF_FIELD: &str = "csrf";
const MAX_FORM_BYTES: u64 = 1 << 20;
const PAGE_SIZE: u32 = 50;

#[derive(Clone)]
pub struct PageRequest {
    pub context: Context,
    /// The path under which a proxy serves this server, with a slash at either end.
    pub base: String,
    /// The session cookie. Until the store knows it, it only protects the sign-in form.
    pub cookie: Secret,
    principal: Option<Principal>,
    /// The server's URL, as this browser reaches it.
    pub origin: String,
    parameters: HashMap<String, String>,
    /// The fields of the posted form, or else those of the query.
    fields: HashMap<String, String>,
}

impl PageRequest {
    pub async fn new(context: Context, parts: &mut Parts) -> Result<Self> {
        let origin = Client::from_request_parts(parts, &context).await?.origin;
        let prefix = origin.splitn(4, '/').nth(3).filter(|prefix| !prefix.is_empty());
        let parameters = Named::from_request_parts(parts, &()).await;
        let query = parts.uri.query().unwrap_or_default();
        Ok(Self {
            context,
            base: prefix.map_or("/".to_owned(), |prefix| format!("/{prefix}/")),
            cookie: cookie_in(&parts.headers).unwrap_or_else(Secret::random),
            principal: None,
            origin: origin.clone(),
            parameters: parameters.map(|Named(parameters)| parameters).unwrap_or_default(),
            fields: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        })
    }

    /// Finds the signed-in user. For a POST, it also reads the form and refuses a forged one.
    pub async fn admit(&mut self, parts: &Parts, body: Body) -> Result<()> {
        self.identify().await?;
        if parts.method != Method::POST {
            return Ok(());
        }
        let form = chunks(body, "the form", MAX_FORM_BYTES).map_ok(Vec::from).try_concat().await?;
        self.fields = form_urlencoded::parse(&form).into_owned().collect();
        // A sibling host can plant a cookie, and so know its CSRF token, but cannot set this
        // header.
        let is_ours = header(&parts.headers, "sec-fetch-site").is_none_or(|it| it == "same-origin");
        if is_ours && fingerprint(self.field(CSRF_FIELD)) == fingerprint(&self.csrf_token()) {
            Ok(())
        } else {
            Err(Failure::forbidden(
                "this form is out of date or came from another site, so nothing was done; \
                 go back, reload the page and try again",
            ))
        }
    }

    /// Asks the store anew whether the session is good.
    pub async fn identify(&mut self) -> Result<()> {
        self.principal = match token_holder(&self.context, TokenKey::Session(&self.cookie)).await {
            Err(failure) if failure.kind == FailureKind::Unauthenticated => None,
            holder => Some(holder?),
        };
        Ok(())
    }

    /// Returns who is signed in. If nobody is, the failure leads to the sign-in page.
    pub fn principal(&self) -> Result<&Principal> {
        self.principal.as_ref().ok_or_else(|| Failure::unauthorized("sign in first"))
    }

    /// Returns a field's trimmed value, which is empty if the field was not sent.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", |value| value.trim())
    }

    /// Returns a field as it was typed. A browser sends each line break as CRLF.
    pub fn text_area(&self, name: &str) -> String {
        self.fields.get(name).map_or(String::new(), |value| value.replace("\r\n", "\n"))
    }

    /// Where to go after signing in. It is always a page of this server, whatever a link says.
    pub fn next(&self) -> &str {
        let next = self.field("next");
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_?=&+%".contains(&byte);
        let path = next.split('?').next().unwrap_or_default();
        let is_ours = (path == "app" || path.starts_with("app/")) && !path.contains('%');
        if is_ours && next.bytes().all(is_plain) { next } else { "app" }
    }

    pub fn is_checked(&self, name: &str) -> bool {
        !self.field(name).is_empty()
    }

    /// The page's query, but for another page of its list.
    pub fn query_for_page(&self, number: usize) -> String {
        let is_kept = |(name, value): &(&str, &str)| {
            !value.is_empty() && !["page", CSRF_FIELD].contains(name)
        };
        let fields = self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let (mut pairs, number) = (Vec::from_iter(fields.filter(is_kept)), number.to_string());
        pairs.sort();
        pairs.push(("page", &number));
        query_string(&pairs)
    }

    /// The items of the page that is asked for.
    pub fn page_of<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        all.chunks(PAGE_SIZE as usize).nth(self.page().number as usize - 1).unwrap_or_default()
    }

    pub fn parameter<T: FromStr>(&self, name: &str) -> Result<T> {
        let parsed = self.parameters.get(name).and_then(|value| value.parse().ok());
        parsed.ok_or_else(|| Failure::not_found("page"))
    }

    pub fn page(&self) -> Page {
        Page { number: self.field("page").parse().unwrap_or(1).max(1), size: PAGE_SIZE }
    }

    /// Returns the workspace that the path names, if the principal may read it.
    pub async fn workspace(&self) -> Result<Workspace> {
        let principal = self.principal()?;
        let (organization, name): (String, String) =
            (self.parameter("org")?, self.parameter("name")?);
        find_linked_workspace(&self.context, principal, &organization, &name).await
    }

    fn csrf_token(&self) -> String {
        fingerprint(&format!("form/{}", self.cookie.expose()))
    }

    /// Makes a form with the CSRF token, without which a POST is refused.
    pub fn form(&self, action: &str, content: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                input type="hidden" name=(CSRF_FIELD) value=(self.csrf_token());
                (content)
            }
        }
    }

    pub fn redirect(&self, path: &str) -> Response {
        Redirect::to(&format!("{}{path}", self.base)).into_response()
    }

    /// Sets the session cookie. It is `Lax`, so that a link from a chat or a terminal opens signed
    /// in.
    pub fn set_cookie(&self, response: &mut Response, value: &Secret) {
        let cookie = Cookie::build((COOKIE_NAME, value.expose())).path(format!("{}app", self.base));
        // The builder would put these before the path, and the released header has them after it.
        let secure = if self.origin.starts_with("https://") { "; Secure" } else { "" };
        let header = HeaderValue::try_from(format!("{cookie}; HttpOnly; SameSite=Lax{secure}"));
        response.headers_mut().extend(header.map(|header| (SET_COOKIE, header)));
    }
}

pub fn query_string(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// Finds the session cookie. A `CookieJar` would skip the whole header if another application's
/// cookie in it is not ASCII.
fn cookie_in(headers: &HeaderMap) -> Option<Secret> {
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    let own = cookies.find(|cookie| cookie.name() == COOKIE_NAME && !cookie.value().is_empty())?;
    Some(own.value().into())
}
