//! A user's own tokens. `terraform login` sends people here.

use std::time::Duration;

use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::protocol::Secret;
use crate::server::authz::{Action, Resource, authorize};
use crate::server::base::{Failure, Result};
use crate::server::features::users::service::{self, NewToken};
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::{badge, pager, relative, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::Token;

const PATH: &str = "app/settings/tokens";
const LIFETIMES: [(&str, &str, Option<u64>); 5] = [
    ("30", "In 30 days", Some(30)),
    ("1", "In a day", Some(1)),
    ("7", "In a week", Some(7)),
    ("365", "In a year", Some(365)),
    ("never", "Never", None),
];

pub async fn show(request: PageRequest) -> Result<Response> {
    render(&request, None).await
}

pub async fn create(request: PageRequest) -> Result<Response> {
    let principal = request.principal()?;
    let chosen = LIFETIMES.iter().find(|(value, ..)| *value == request.field("days"));
    let (.., days) = chosen.ok_or_else(|| Failure::invalid("choose when the token expires"))?;
    let new = NewToken {
        description: request.field("description").to_owned(),
        expires_at: days.map(|days| Timestamp::now() + Duration::from_secs(days * 24 * 60 * 60)),
        limit: None,
    };
    let owner = principal.person()?.token.owner.clone();
    let (_, secret) = service::create_token(&request.context, principal, owner, new).await?;
    render(&request, Some(secret)).await
}

pub async fn revoke(request: PageRequest) -> Result<Response> {
    service::revoke_token(&request.context, request.principal()?, &request.parameter("token")?)
        .await?;
    Ok(request.redirect(PATH))
}

async fn render(request: &PageRequest, new: Option<Secret>) -> Result<Response> {
    let own = &request.principal()?.person()?.token;
    authorize(request.principal()?, Action::ManageTokens, Resource::TokensOf(&own.owner))?;
    let tokens = service::list_tokens(&request.context, &own.owner, request.page()).await?;
    let fields = html! {
        label.grow { "Description" input name="description" value="terraform login" maxlength="1000"; }
        label {
            "Expires"
            select name="days" { @for (value, text, _) in LIFETIMES { option value=(value) { (text) } } }
        }
        button.primary #create { "Create token" }
    };
    let content = html! {
        header.heading {
            div {
                h1 { "Tokens" }
                p.muted { "A token has all of your rights. Paste one where " code { "terraform login" } " asks for it." }
            }
        }
        @if let Some(secret) = new {
            section.notice.good {
                p { strong { "Copy your new token now." } " It is not shown again." }
                code #new-token { (secret.expose()) }
            }
        }
        section.card.fields { (request.form(PATH, fields)) }
        section.card {
            table {
                thead { tr { th { "Token" } th { "Created" } th { "Expires" } th {} } }
                tbody { @for token in &tokens.items { (row(request, token, token.id == own.id)) } }
            }
        }
        (pager(request, PATH, tokens.total as usize))
    };
    Ok(page(request, Tab::Tokens, "Tokens", content))
}

fn row(request: &PageRequest, token: &Token, is_in_use: bool) -> Markup {
    html! {
        tr {
            td.lead {
                strong { @if token.description.is_empty() { "No description" } @else { (token.description) } }
                small {
                    code { (token.id) }
                    @if is_in_use { " · you are signed in with it" }
                    @if token.limit.is_some() { " · limited rights" }
                }
            }
            td data-label="Created" { (relative(token.created_at)) }
            td data-label="Expires" {
                @match token.expires_at {
                    None => "never",
                    Some(_) if token.has_expired() => (badge(tone::BAD, "Expired")),
                    Some(expiry) => (relative(expiry)),
                }
            }
            td.end { (request.form(&format!("{PATH}/{}/revoke", token.id), html! { button.danger { "Revoke" } })) }
        }
    }
}
