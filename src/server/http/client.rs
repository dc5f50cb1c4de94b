//! What a request says about its sender: how it reaches the server, and which program it is.

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, USER_AGENT};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use jiff::Timestamp;

use crate::protocol::{EngineKind, Release};
use crate::server::authz::Principal;
use crate::server::base::{Context, Failure, FailureKind, Result, UrlPurpose};

pub struct Client {
    context: Context,
    /// The server's URL, as seen from the client.
    pub origin: String,
    /// The engine, if the client is Terraform's or OpenTofu's own CLI.
    pub cli: Option<EngineKind>,
    /// The CLI's release, if it takes structured run output.
    pub structured_cli: Option<Release>,
    /// Whether it is `outrider` itself, of any release.
    pub is_outrider: bool,
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Whether the client is written in Go. This also recognizes a CLI's uploads, which lack the
/// headers of its API calls.
pub fn is_go_client(headers: &HeaderMap) -> bool {
    let program = header(headers, USER_AGENT.as_str()).unwrap_or_default();
    ["go-tfe", "Go-http-client/", "OpenTofu/"].iter().any(|name| program.starts_with(name))
}

pub fn stock_cli(headers: &HeaderMap) -> Option<EngineKind> {
    match header(headers, USER_AGENT.as_str()) {
        Some(program) if program.starts_with("OpenTofu/") => Some(EngineKind::Tofu),
        _ => headers.contains_key("terraform-version").then_some(EngineKind::Terraform),
    }
}

/// The release of a CLI that takes structured run output: from 1.4 on, with a `cloud` block.
pub fn structured_cli(headers: &HeaderMap) -> Option<Release> {
    let release = Release::parse(stock_cli(headers)?, header(headers, "terraform-version")?)?;
    let has_cloud_block = header(headers, "x-terraform-integration") == Some("cloud");
    (has_cloud_block && release.version >= (1, 4)).then_some(release)
}

pub(super) fn origin(parts: &Parts, context: &Context) -> Result<String> {
    let settings = &context.settings;
    if let (Some(Principal::Person(_)), Some(public)) =
        (parts.extensions.get(), &settings.public_address)
    {
        return Ok(public.clone());
    }
    let host =
        header(&parts.headers, HOST.as_str()).and_then(|host| host.parse::<Authority>().ok());
    let host = host.ok_or_else(|| Failure::new(FailureKind::BadRequest, "send a `Host` header"))?;
    // A configured address knows the scheme and the path that a proxy may have taken off.
    let configured = [&settings.agent_address, &settings.public_address];
    let names_host = |address: &&String| address.split('/').nth(2) == Some(host.as_str());
    Ok(configured.into_iter().flatten().find(names_host).cloned().unwrap_or_else(|| {
        match header(&parts.headers, "x-forwarded-proto") {
            Some("https") => format!("https://{host}"),
            _ => format!("http://{host}"),
        }
    }))
}

impl FromRequestParts<Context> for Client {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        let (origin, cli) = (origin(parts, context)?, stock_cli(&parts.headers));
        let structured_cli = structured_cli(&parts.headers);
        let program = header(&parts.headers, USER_AGENT.as_str());
        let is_outrider = program.is_some_and(|name| name.starts_with("outrider/"));
        Ok(Self { context: context.clone(), origin, cli, structured_cli, is_outrider })
    }
}

impl Client {
    pub fn signed_url(&self, purpose: UrlPurpose, id: &str) -> String {
        let deadlines = &self.context.settings.deadlines;
        let lifetime = match purpose {
            UrlPurpose::ReadPlanLog | UrlPurpose::ReadApplyLog => deadlines.log_url_lifetime(),
            _ => deadlines.url_lifetime,
        };
        self.context.signer.url(&self.origin, purpose, id, Timestamp::now() + lifetime)
    }
}

pub fn bearer(headers: &HeaderMap) -> Result<&str> {
    header(headers, AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim())
        .ok_or_else(|| Failure::unauthorized("send a token as `Authorization: Bearer TOKEN`"))
}
