//! Signing in with a token, and out.

use axum::response::{IntoResponse, Response};
use maud::html;

use crate::server::authz::authenticate;
use crate::server::base::{FailureKind, Result};
use crate::server::features::users::service;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::sentence;
use crate::server::http::page::request::PageRequest;

/// Where to go after signing in. It is always a page of this server, whatever a link says.
fn next(request: &PageRequest) -> &str {
    let next = request.field("next");
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_?=&+%".contains(&byte);
    let path = next.split('?').next().unwrap_or_default();
    let is_ours = (path == "app" || path.starts_with("app/")) && !path.contains('%');
    if is_ours && next.bytes().all(is_plain) { next } else { "app" }
}

fn form(request: &PageRequest, error: Option<&str>) -> Response {
    let fields = html! {
        input type="hidden" name="next" value=(next(request));
        label for="token" { "API token" }
        input #token type="password" name="token" required autofocus autocomplete="current-password";
        button.primary { "Sign in" }
    };
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            @if let Some(error) = error { p.notice.bad role="alert" { (sentence(error)) } }
            (request.form("app/sign-in", fields))
            p.muted {
                "An operator makes your first token with " code { "outrider token create" } ". "
                "The operator's own is in the server's " code { "cli.tfrc" } "."
            }
        }
    };
    page(request, Tab::None, "Sign in", content)
}

pub async fn show(request: PageRequest) -> Result<Response> {
    if request.principal().is_ok() {
        return Ok(request.redirect(next(&request)));
    }
    let mut response = form(&request, None);
    request.set_cookie(&mut response, &request.cookie);
    Ok(response)
}

pub async fn sign_in(request: PageRequest) -> Result<Response> {
    let principal = match authenticate(&request.context, request.field("token")).await {
        Err(failure) if failure.kind == FailureKind::Unauthenticated => {
            return Ok((failure.status(), form(&request, Some(&failure.detail))).into_response());
        }
        principal => principal?,
    };
    let cookie = service::begin_session(&request.context, &principal, &request.cookie).await?;
    let mut response = request.redirect(next(&request));
    request.set_cookie(&mut response, &cookie);
    Ok(response)
}

pub async fn sign_out(request: PageRequest) -> Result<Response> {
    request.principal()?;
    service::end_session(&request.context, &request.cookie).await?;
    Ok(request.redirect("app/sign-in"))
}
