//! Signing in with a token, and out.

use axum::response::{IntoResponse, Response};
use maud::html;

use crate::server::authz::authenticate;
use crate::server::base::{FailureKind, Result};
use crate::server::features::users::service;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::sentence;
use crate::server::http::page::request::{PageRequest, query_string};

async fn form(request: &PageRequest, error: Option<&str>) -> Result<Response> {
    let has_provider = service::identity_provider(&request.context).await?.is_some();
    let fields = html! {
        input type="hidden" name="next" value=(request.next());
        label for="token" { "API token" }
        input #token type="password" name="token" required autofocus[!has_provider] autocomplete="current-password";
        button.primary[!has_provider] { "Sign in" @if has_provider { " with the token" } }
    };
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            @if let Some(error) = error { p.notice.bad role="alert" { (sentence(error)) } }
            @if has_provider {
                a.button.primary #sso href={ "app/settings/sso/start?" (query_string(&[("next", request.next())])) } autofocus {
                    "Sign in with single sign-on"
                }
            }
            (request.form("app/sign-in", fields))
            p.muted {
                "An operator makes your first token with " code { "outrider token create" } ". "
                "The operator's own is in the server's " code { "cli.tfrc" } "."
            }
        }
    };
    Ok(page(request, Tab::None, "Sign in", content))
}

pub async fn show(request: PageRequest) -> Result<Response> {
    if request.principal().is_ok() {
        return Ok(request.redirect(request.next()));
    }
    let mut response = form(&request, None).await?;
    request.set_cookie(&mut response, &request.cookie);
    Ok(response)
}

pub async fn sign_in(request: PageRequest) -> Result<Response> {
    let principal = match authenticate(&request.context, request.field("token")).await {
        Err(failure) if failure.kind == FailureKind::Unauthenticated => {
            return Ok(
                (failure.status(), form(&request, Some(&failure.detail)).await?).into_response()
            );
        }
        principal => principal?,
    };
    let cookie = service::begin_session(&request.context, &principal, &request.cookie).await?;
    let mut response = request.redirect(request.next());
    request.set_cookie(&mut response, &cookie);
    Ok(response)
}

pub async fn sign_out(request: PageRequest) -> Result<Response> {
    request.principal()?;
    service::end_session(&request.context, &request.cookie).await?;
    Ok(request.redirect("app/sign-in"))
}
