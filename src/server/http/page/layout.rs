//! The layout that all pages share: the head, the navigation and the security headers.

use std::sync::LazyLock;

use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::parts::sentence;
use super::request::PageRequest;
use crate::server::authz::{Action, Resource, may};
use crate::server::base::Failure;

/// The style is inlined, so that a page which reloads is never drawn without it.
const STYLE: &str = concat!(
    include_str!("base.css"),
    include_str!("run.css"),
    include_str!("sections.css"),
    include_str!("modules.css")
);
const LOGO: &str = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' aria-hidden='true'>\
    <rect width='24' height='24' rx='6' fill='teal'/><path d='M6.5 7l5 5-5 5m6.5-10l5 5-5 5' \
    fill='none' stroke='white' stroke-width='2.2' stroke-linecap='round' stroke-linejoin='round'/></svg>";

/// The content security policy allows no script, and no style but [`STYLE`].
static POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; style-src 'sha256-{}'; img-src data:; form-action 'self'; \
         base-uri 'self'; frame-ancestors 'none'",
        BASE64_STANDARD.encode(Sha256::digest(STYLE))
    )
});

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    None,
    Workspaces,
    Queue,
    Graph,
    Modules,
    Tokens,
    Site,
}

const TABS: [(Tab, &str, &str); 6] = [
    (Tab::Workspaces, "Workspaces", "app"),
    (Tab::Queue, "Queue", "app/queue"),
    (Tab::Graph, "Graph", "app/graph"),
    (Tab::Modules, "Modules", "app/settings/modules"),
    (Tab::Tokens, "Tokens", "app/settings/tokens"),
    (Tab::Site, "Site", "app/settings/people"),
];

/// Adds the security headers to a page's response.
pub fn protect(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&POLICY).map(|policy| (CONTENT_SECURITY_POLICY, policy)));
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

pub fn document(request: &PageRequest, tab: Tab, title: &str, content: Markup) -> String {
    let person = request.principal().and_then(|principal| principal.person()).ok();
    let is_operator =
        request.principal().is_ok_and(|it| may(it, Action::ManageUsers, Resource::Site));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                base href=(request.base);
                title { (title) " · Outrider" }
                link rel="icon" href={ "data:image/svg+xml," (LOGO) };
                style { (PreEscaped(STYLE)) }
            }
            body {
                header.top {
                    a.brand href="app" { (PreEscaped(LOGO)) "Outrider" }
                    @if let Some(person) = person {
                        nav {
                            @for (each, name, path) in TABS {
                                @if each != Tab::Site || is_operator {
                                    a href=(path) aria-current=[(each == tab).then_some("page")] { (name) }
                                }
                            }
                        }
                        (request.form("app/sign-out", html! {
                            span.user { (person.user.name) }
                            button.quiet #sign-out { "Sign out" }
                        }))
                    }
                }
                main { (content) }
            }
        }
    };
    page.into_string()
}

pub fn page(request: &PageRequest, tab: Tab, title: &str, content: Markup) -> Response {
    Html(document(request, tab, title, content)).into_response()
}

/// Makes the page reload. Browsers obey the tag wherever it stands in the page.
pub fn reload_after(seconds: u32) -> Markup {
    html! { meta http-equiv="refresh" content=(seconds); }
}

/// Shows a failure as a page.
pub fn refusal(request: &PageRequest, failure: &Failure) -> Response {
    let title = failure.status().canonical_reason().unwrap_or("Error");
    let content = html! {
        section.card.narrow {
            h1 { (title) }
            p role="alert" { (sentence(&failure.detail)) }
            a.button href="app" { "All workspaces" }
        }
    };
    (failure.status(), page(request, Tab::None, title, content)).into_response()
}
