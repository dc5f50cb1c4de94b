//! A user's own tokens. `terraform login` sends people here.

use std::time::Duration;

use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::protocol::Secret;
use crate::server::base::{Failure, Result};
use crate::server::features::users::service::NewToken;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::{badge, pager, relative, tone};
use crate::server::http::page::request::Visit;
use crate::server::model::Token;

const PATH: &str = "app/settings/tokens";
const LIFETIMES: [(&str, &str, Option<u64>); 5] = [
    ("30", "In 30 days", Some(30)),
    ("1", "In a day", Some(1)),
    ("7", "In a week", Some(7)),
    ("365", "In a year", Some(365)),
    ("never", "Never", None),
];

pub async fn show(visit: Visit) -> Result<Response> {
    render(&visit, None).await
}

pub async fn create(visit: Visit) -> Result<Response> {
    let caller = visit.caller()?;
    let chosen = LIFETIMES.iter().find(|(value, ..)| *value == visit.field("days"));
    let (.., days) = chosen.ok_or_else(|| Failure::invalid("choose when the token expires"))?;
    let new = NewToken {
        description: visit.field("description").to_owned(),
        expires_at: days.map(|days| Timestamp::now() + Duration::from_secs(days * 24 * 60 * 60)),
        limit: None,
    };
    let owner = caller.person()?.token.owner.clone();
    let (_, secret) = visit.control.create_token(caller, owner, new).await?;
    render(&visit, Some(secret)).await
}

pub async fn revoke(visit: Visit) -> Result<Response> {
    visit.control.revoke_token(visit.caller()?, &visit.parameter("token")?).await?;
    Ok(visit.redirect(PATH))
}

async fn render(visit: &Visit, new: Option<Secret>) -> Result<Response> {
    let own = &visit.caller()?.person()?.token;
    visit.caller()?.require_manager_of(&own.owner)?;
    let tokens = visit.control.store.read().tokens_of(own.owner.id(), visit.page()).await?;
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
        section.card.fields { (visit.form(PATH, fields)) }
        section.card {
            table {
                thead { tr { th { "Token" } th { "Created" } th { "Expires" } th {} } }
                tbody { @for token in &tokens.items { (row(visit, token, token.id == own.id)) } }
            }
        }
        (pager(visit, PATH, tokens.total as usize))
    };
    Ok(page(visit, Tab::Tokens, "Tokens", content))
}

fn row(visit: &Visit, token: &Token, is_in_use: bool) -> Markup {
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
            td.end { (visit.form(&format!("{PATH}/{}/revoke", token.id), html! { button.danger { "Revoke" } })) }
        }
    }
}
