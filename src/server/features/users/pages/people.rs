//! The users, and the rights of each.

use std::collections::BTreeMap;

use axum::response::Response;
use maud::{Markup, html};
use serde_json::json;

use crate::server::authz::{Action, Resource, authorize};
use crate::server::base::{Failure, Result, fingerprint, to_body};
use crate::server::features::teams;
use crate::server::features::users::service::{self, UserChanges};
use crate::server::http::page::frames::site_page;
use crate::server::http::page::parts::{badge, checkbox, pager, relative, right_row, table, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Rights, User};

const PATH: &str = "app/settings/people";
const MAX_SEARCH_CHARS: usize = 100;
const RIGHTS_IN_LIST: usize = 5;

fn require_operator(request: &PageRequest) -> Result<()> {
    authorize(request.principal()?, Action::ManageUsers, Resource::Site)
}

pub async fn list(request: PageRequest) -> Result<Response> {
    require_operator(&request)?;
    let part = String::from_iter(request.field("q").chars().take(MAX_SEARCH_CHARS));
    let users = service::search_users(&request.context, &part, request.page()).await?;
    let fields = html! {
        label.grow { "A new user's name" input #username name="name" required maxlength="90" autocomplete="off"; }
        button.primary #create { "Add user" }
    };
    let content = html! {
        form.filters action=(PATH) role="search" {
            input type="search" name="q" value=(part) placeholder="Find by name" aria-label="Find by name";
        }
        (table(&["User", "Own rights", "Added"], &Vec::from_iter(users.items.iter().map(row)), "Nobody matches."))
        (pager(&request, PATH, users.total as usize))
        section.card.fields { (request.form(PATH, fields)) }
    };
    Ok(site_page(&request, "People", content))
}

fn row(user: &User) -> Markup {
    html! {
        tr {
            td.lead {
                a href={ (PATH) "/" (user.id) } { strong { (user.name) } }
                @if user.suspended { " " (badge(tone::BAD, "Suspended")) }
            }
            td.reason {
                @if user.operator { (badge(tone::BUSY, "Operator")) " " }
                @for (pattern, access) in user.rights.0.iter().take(RIGHTS_IN_LIST) { span.tag { (pattern) ": " (access) } " " }
                @if user.rights.0.len() > RIGHTS_IN_LIST { span.muted { "and " (user.rights.0.len() - RIGHTS_IN_LIST) " more" } }
            }
            td.end.muted { (relative(user.created_at)) }
        }
    }
}

pub async fn create(request: PageRequest) -> Result<Response> {
    let name = request.field("name").to_owned();
    let user =
        service::create_user(&request.context, request.principal()?, name, UserChanges::default())
            .await?;
    Ok(request.redirect(&format!("{PATH}/{}", user.id)))
}

async fn named_user(request: &PageRequest) -> Result<User> {
    require_operator(request)?;
    service::get_user(&request.context, &request.parameter::<String>("user")?).await
}

/// An old form must not give back what someone else has taken away since.
fn revision(user: &User) -> Result<String> {
    Ok(fingerprint(&to_body(&(user.operator, user.suspended, &user.rights))?))
}

pub async fn show(request: PageRequest) -> Result<Response> {
    let user = named_user(&request).await?;
    let fields = html! {
        input type="hidden" name="revision" value=(revision(&user)?);
        fieldset {
            label {
                "Rights by name"
                textarea #rights name="rights" rows="4" spellcheck="false" placeholder="payments-*=apply" {
                    @for (pattern, access) in &user.rights.0 { (pattern) "=" (access) "\n" }
                }
                small { "One on a line: a workspace's name, which may end in *, and read, plan, apply or admin." }
            }
            (checkbox("operator", "Operator: may do everything", user.operator))
            (checkbox("suspended", "Suspended: no token works", user.suspended))
            @if user.vouched_until.is_none() {
                p.muted { "To let them in: " code { "outrider token create --user " (user.name) } }
            }
            button.primary #save { "Save" }
        }
    };
    let access = teams::service::access_of_user(&request.context, &user).await?;
    let rights = Vec::from_iter(
        access
            .iter()
            .map(|it| right_row(&it.right, it.scope, it.name.as_deref(), it.team.as_deref())),
    );
    let content = html! {
        p.subheading {
            strong { (user.name) }
            @if let Some(end) = user.vouched_until { " · single sign-on, whose last sign-in lapses " (relative(end)) }
        }
        @if request.is_checked("saved") { p.notice.good role="status" { "The rights are saved." } }
        (table(&["On", "Right", ""], &rights, "They have no right."))
        section.card.form { (request.form(&format!("{PATH}/{}", user.id), fields)) }
    };
    Ok(site_page(&request, "People", content))
}

pub async fn save(request: PageRequest) -> Result<Response> {
    let user = named_user(&request).await?;
    if request.field("revision") != revision(&user)? {
        return Err(Failure::conflict(
            "somebody has changed this user meanwhile; reload the page, and try again",
        ));
    }
    let changes = UserChanges {
        operator: Some(request.is_checked("operator")),
        suspended: Some(request.is_checked("suspended")),
        rights: Some(parse_rights(request.field("rights"))?),
    };
    service::update_user(&request.context, request.principal()?, user.id.as_str(), changes).await?;
    Ok(request.redirect(&format!("{PATH}/{}?saved=1", user.id)))
}

fn parse_rights(text: &str) -> Result<Rights> {
    let mut rights = BTreeMap::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let refusal = |cause| Failure::invalid(format!("line {} of the rights {cause}", index + 1));
        let (pattern, access) = line.split_once('=').unwrap_or_default();
        let access = serde_json::from_value(json!(access.trim().to_lowercase()));
        let access = access.map_err(|_| refusal("is not NAME=read, plan, apply or admin"))?;
        if rights.insert(pattern.trim().to_owned(), access).is_some() {
            return Err(refusal("repeats a name; keep one of the two"));
        }
    }
    Ok(Rights(rights))
}
