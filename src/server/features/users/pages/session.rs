//! Signing in with a token, and out.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use maud::html;
use serde_json::json;

use crate::protocol::Secret;
use crate::server::base::{Act, Result};
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::sentence;
use crate::server::http::page::request::Visit;

const LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);

/// Only ever one of these pages, so that a link cannot send someone elsewhere after signing in.
fn next(visit: &Visit) -> &str {
    let next = visit.field("next");
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_?=&+%".contains(&byte);
    let path = next.split('?').next().unwrap_or_default();
    let is_ours = (path == "app" || path.starts_with("app/")) && !path.contains('%');
    if is_ours && next.bytes().all(is_plain) { next } else { "app" }
}

fn form(visit: &Visit, error: Option<&str>) -> Response {
    let fields = html! {
        input type="hidden" name="next" value=(next(visit));
        label for="token" { "API token" }
        input #token type="password" name="token" required autofocus autocomplete="current-password";
        button.primary { "Sign in" }
    };
    let content = html! {
        section.card.narrow {
            h1 { "Sign in" }
            @if let Some(error) = error { p.notice.bad role="alert" { (sentence(error)) } }
            (visit.form("app/sign-in", fields))
            p.muted {
                "An operator makes your first token with " code { "outrider token create" } ". "
                "The operator's own is in the server's " code { "cli.tfrc" } "."
            }
        }
    };
    page(visit, Tab::None, "Sign in", content)
}

pub async fn show(visit: Visit) -> Result<Response> {
    if visit.caller().is_ok() {
        return Ok(visit.redirect(next(&visit)));
    }
    let mut response = form(&visit, None);
    visit.set_cookie(&mut response, &visit.cookie);
    Ok(response)
}

pub async fn sign_in(visit: Visit) -> Result<Response> {
    let caller = match visit.control.caller(visit.field("token")).await {
        Err(failure) if failure.status == StatusCode::UNAUTHORIZED => {
            return Ok((failure.status, form(&visit, Some(&failure.detail))).into_response());
        }
        caller => caller?,
    };
    let token = &caller.person()?.token.id;
    // A new cookie, since somebody else may have chosen the old one.
    let cookie = Secret::random();
    let mut db = visit.control.store.write().await?;
    db.delete_session(&visit.cookie).await?;
    db.add_session(&cookie, token, Timestamp::now() + LIFETIME).await?;
    db.audit(&caller, Act::new("session.create", token, json!({}))).await?;
    db.commit().await?;
    let mut response = visit.redirect(next(&visit));
    visit.set_cookie(&mut response, &cookie);
    Ok(response)
}

pub async fn sign_out(visit: Visit) -> Result<Response> {
    visit.caller()?;
    let mut db = visit.control.store.write().await?;
    db.delete_session(&visit.cookie).await?;
    db.commit().await?;
    Ok(visit.redirect("app/sign-in"))
}
