//! The runs that have not ended, and what each waits for.

use axum::response::Response;
use maud::{Markup, html};

use crate::protocol::Signal;
use crate::server::base::{Page, Result};
use crate::server::features::runs::search::RunSearch;
use crate::server::features::runs::service;
use crate::server::http::page::layout::{Tab, page, reload_after};
use crate::server::http::page::parts::{self, lock_holder, relative, sentence};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Run, RunState, Status, Workspace, run_path};

const MAX_RUNS: u32 = 500;
const RELOAD_SECONDS: u32 = 10;

pub async fn show(request: PageRequest) -> Result<Response> {
    let newest = Page { number: 1, size: MAX_RUNS };
    let open = RunSearch { is_open: true, ..RunSearch::default() };
    let runs = service::list_runs(&request.context, request.principal()?, &open, newest).await?;
    let group = |name: &str, holds: fn(RunState) -> bool| {
        let members: Vec<_> = runs.items.iter().rev().filter(|(run, _)| holds(run.life)).collect();
        html! {
            @if !members.is_empty() {
                section.card {
                    h2 { (name) span.count { (members.len()) } }
                    table.queue { tbody { @for (run, workspace) in members { (row(run, workspace)) } } }
                }
            }
        }
    };
    let content = html! {
        (reload_after(RELOAD_SECONDS))
        header.heading { h1 { "Queue " span.count { (runs.total) } } }
        @if runs.items.is_empty() { section.card { p.empty { "Nothing is running or waiting." } } }
        @if runs.total > i64::from(MAX_RUNS) { p.notice.idle { "These are the newest " (MAX_RUNS) "." } }
        (group("Waiting for a person", RunState::is_parked))
        (group("Running", |life| matches!(life.status, Status::Planning | Status::Applying)))
        (group("Waiting for an agent", |life| matches!(life.status, Status::PlanQueued | Status::ApplyQueued)))
        (group("Waiting for their workspace", RunState::awaits_turn))
    };
    Ok(page(&request, Tab::Queue, "Queue", content))
}

fn row(run: &Run, workspace: &Workspace) -> Markup {
    html! {
        tr #(run.id) {
            td.lead {
                a href=(run_path(workspace, &run.id)) { strong { (workspace.name) } }
                small { (parts::title(run)) " · " (run.created_by.name) }
            }
            td { (parts::status(run, workspace)) }
            td.reason { @if let Some(reason) = reason(run, workspace) { (reason) } }
            td.end.muted { (relative(run.created_at)) }
        }
    }
}

/// What the run waits for, if it does.
pub fn reason(run: &Run, workspace: &Workspace) -> Option<Markup> {
    let gate = html! { @if let Some(reason) = run.why_gate_is_closed() { (sentence(&reason)) } };
    Some(match (run.life.status, run.life.signal) {
        _ if run.life.is_held() => gate,
        (Status::Pending, _) if run.life.awaits_sources => {
            sentence(run.progress.delays.last().map_or("Its turn is coming.", String::as_str))
        }
        (Status::Pending | Status::Confirmed, _) => lock_holder(workspace),
        (Status::PlanQueued | Status::ApplyQueued, _) => html! {
            @match run.progress.delays.last() {
                Some(delay) => (sentence(delay)),
                None => "No agent has taken it yet.",
            }
            @if run.drift_check { " A drift check lets every other run go first." }
        },
        _ if run.awaits_with_stale_plan(workspace) => html! {
            "The state has changed since it was made, so it cannot be applied. Plan again."
        },
        (Status::Planned | Status::PlannedAndSaved, _) => html! {
            "It needs someone with the right to apply"
            @if let Some(expiry) = run.progress.confirm_by { ", and expires " (relative(expiry)) }
            ". " (gate)
        },
        (Status::Planning | Status::Applying, Some(Signal::Cancel)) => {
            html! { "It was canceled, and is finishing what it had begun." }
        }
        (Status::Planning | Status::Applying, Some(Signal::ForceCancel)) => {
            html! { "It was force-canceled, and is being stopped." }
        }
        _ => return None,
    })
}
