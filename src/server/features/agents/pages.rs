//! The pools, each with its agents.

use axum::response::Response;
use maud::{Markup, html};

use super::service::{self, PresentAgent};
use crate::server::authz::{Action, Resource, authorize};
use crate::server::base::Result;
use crate::server::features::pools;
use crate::server::http::Route;
use crate::server::http::page::frames::site_page;
use crate::server::http::page::parts::{badge, relative, tone};
use crate::server::http::page::request::PageRequest;

const MAX_AGENTS_OF_POOL: usize = 100;

pub fn routes() -> Vec<Route> {
    vec![Route::page("/app/settings/pools", show)]
}

async fn show(request: PageRequest) -> Result<Response> {
    authorize(request.principal()?, Action::ManagePools, Resource::Site)?;
    let mut cards = Vec::new();
    for pool in pools::service::list_pools(&request.context).await? {
        let (agents, settings) =
            (service::agents_of(&request.context, &pool.id).await?, &pool.settings);
        let busy = agents.iter().filter(|agent| agent.run.is_some()).count();
        cards.push(html! {
            section.card {
                h2 {
                    (pool.name)
                    small {
                        (busy) @if let Some(cap) = settings.max_agents { " of " (cap) } " at work"
                        @if let Some(place) = &settings.nomad { " · Nomad namespace " (place.namespace) }
                    }
                }
                @if agents.is_empty() {
                    p.empty { "No agent is here at the moment." }
                } @else {
                    table.queue { tbody { @for agent in agents.iter().take(MAX_AGENTS_OF_POOL) { (row(agent)) } } }
                }
                @if agents.len() > MAX_AGENTS_OF_POOL {
                    p.empty { code { "outrider pool agents" } " lists all " (agents.len()) "." }
                }
            }
        });
    }
    Ok(site_page(&request, "Pools", html! { @for card in cards { (card) } }))
}

fn row(agent: &PresentAgent) -> Markup {
    html! {
        tr {
            td.lead { strong { (agent.name) } small { code { (agent.id) } } }
            td { @if agent.run.is_some() { (badge(tone::BUSY, "Busy")) } @else { (badge(tone::IDLE, "Idle")) } }
            td.reason { @if let Some(run) = &agent.run { a href={ "app/queue#" (run) } { code { (run) } } } }
            td.end.muted { (relative(agent.last_call)) }
        }
    }
}
