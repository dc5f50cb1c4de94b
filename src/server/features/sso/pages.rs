//! Where a browser leaves for the identity provider and comes back, and where it lets a CLI in.

use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::service::{self, LoginRequest, TOKEN_DAYS};
use crate::server::base::{Failure, Result};
use crate::server::features::users;
use crate::server::http::Route;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::request::{PageRequest, query_string};

const LOGIN_FIELDS: [&str; 6] = [
    "client_id",
    "response_type",
    "redirect_uri",
    "state",
    "code_challenge",
    "code_challenge_method",
];

pub fn routes() -> Vec<Route> {
    vec![
        Route::page("/app/settings/sso/start", start),
        Route::page("/app/settings/sso/callback", callback),
        Route::page("/app/settings/cli-login", ask_for_consent),
        Route::form("/app/settings/cli-login", consent),
    ]
}

async fn start(request: PageRequest) -> Result<Response> {
    // A button may outlast single sign-on. To come back here after signing in would never end.
    if users::service::identity_provider(&request.context).await?.is_none() {
        return Ok(request.redirect("app/sign-in"));
    }
    let provider =
        service::begin_sign_in(&request.context, &request.origin, &request.cookie, request.next())
            .await?;
    let mut response = Redirect::to(&provider).into_response();
    request.set_cookie(&mut response, &request.cookie);
    Ok(response)
}

async fn callback(request: PageRequest) -> Result<Response> {
    if users::service::identity_provider(&request.context).await?.is_none() {
        return Ok(request.redirect("app/sign-in"));
    }
    // Anybody can write a link with an error, so only the form of OAuth's codes is repeated.
    let error = request.field("error");
    if !error.is_empty() {
        let is_code = error.len() < 40 && error.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let code = if is_code { error } else { "an error" };
        return Err(Failure::forbidden(format!(
            "the identity provider answered with {code}; its log says more"
        )));
    }
    let (context, state, code) = (&request.context, request.field("state"), request.field("code"));
    let (principal, next) =
        service::finish_sign_in(context, &request.origin, &request.cookie, state, code).await?;
    let cookie = users::service::begin_session(context, &principal, &request.cookie).await?;
    let mut response = request.redirect(&next);
    request.set_cookie(&mut response, &cookie);
    Ok(response)
}

async fn ask_for_consent(request: PageRequest) -> Result<Response> {
    let user = &request.principal()?.person()?.user.name;
    LoginRequest::of(|name| request.field(name))?;
    let fields = html! {
        @for name in LOGIN_FIELDS { input type="hidden" name=(name) value=(request.field(name)); }
        button.primary #allow { "Allow" }
    };
    let content = html! {
        section.card.narrow {
            h1 { "Let the CLI in?" }
            p { "A program on this machine asks for a token with all rights of " strong { (user) } ", for up to " (TOKEN_DAYS) " days." }
            p.muted { "Allow it only if you have just run " code { "terraform login" } " or " code { "tofu login" } "." }
            (request.form("app/settings/cli-login", fields))
        }
    };
    Ok(page(&request, Tab::None, "Let the CLI in?", content))
}

/// The content security policy lets no form be redirected to another origin, so a page leads there.
async fn consent(request: PageRequest) -> Result<Response> {
    let principal = request.principal()?;
    let login = LoginRequest::of(|name| request.field(name))?;
    let code = service::grant_login(&request.context, principal, &login).await?;
    let query = query_string(&[("code", code.expose()), ("state", request.field("state"))]);
    let cli = format!("{}?{query}", login.redirect_uri);
    let content = html! {
        meta http-equiv="refresh" content={ "0;url=" (cli) };
        section.card.narrow { h1 { "Allowed" } a.button #back href=(cli) { "Go on to the CLI" } }
    };
    Ok(page(&request, Tab::None, "Allowed", content))
}
