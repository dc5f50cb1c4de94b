//! A run's page, and what its buttons do.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use maud::{Markup, PreEscaped, html};

use super::find::find_run;
use super::live::{Edition, Follower, GAP, News, POLL_SECONDS, Streams};
use super::log::Reader;
use super::{changes, queue, timeline};
use crate::protocol::{Phase, Signal};
use crate::server::base::{Failure, Result};
use crate::server::features::runs::actions::RunAction;
use crate::server::http::page::ansi::Painter;
use crate::server::http::page::layout::{Tab, document, page, reload_after};
use crate::server::http::page::parts::{self, relative};
use crate::server::http::page::request::Visit;
use crate::server::model::{Mode, Run, Status, Workspace, run_path, workspace_path};

pub async fn act(visit: Visit, action: RunAction) -> Result<Response> {
    let (run, workspace) = find_run(&visit).await?;
    let comment = Some(visit.field("comment")).filter(|comment| !comment.is_empty());
    visit.control.act_on_run(visit.caller()?, &run.id, action, comment).await?;
    Ok(visit.redirect(&run_path(&workspace, &run.id)))
}

pub async fn show(visit: Visit, streams: Streams) -> Result<Response> {
    visit.caller()?;
    let news = News::of(&visit, &visit.parameter("run")?);
    let (run, workspace) = find_run(&visit).await?;
    let (store, status) = (&visit.control.store, run.life.status);
    let moments = store.read().timeline(&run.id).await?;
    let path = run_path(&workspace, &run.id);
    let phase = if status.awaits_confirmation() { Phase::Plan } else { run.life.phase };
    let mut log = Reader::new(store, &run.id, phase);
    let place = if status.is_final() { None } else { streams.take_place(&visit) };
    // The log that may grow comes last, so that all else is drawn while it does.
    let content = html! {
        @if place.is_none() && !status.is_final() && !status.awaits_confirmation() {
            (reload_after(POLL_SECONDS))
        }
        (heading(&run, &workspace))
        (notice(&visit, &run, &workspace)?)
        div.columns {
            aside { (timeline::card(&run, &moments)) }
            div.running[matches!(status, Status::ApplyQueued | Status::Applying)] {
                (changes::card(&visit.control, &run).await?)
                @if phase == Phase::Apply {
                    (log_card(&path, Phase::Plan, false, Reader::new(store, &run.id, Phase::Plan).tail().await?))
                }
                (log_card(&path, phase, true, html! { (log.tail().await?) (PreEscaped(GAP)) }))
            }
        }
    };
    let title = format!("{} · {}", parts::describe(status, &run).1, workspace.name);
    let Some(place) = place else { return Ok(page(&visit, Tab::Workspaces, &title, content)) };
    let document = document(&visit, Tab::Workspaces, &title, content);
    let edition = Edition::of(&run, &workspace, &moments);
    Ok(Follower { visit, news, edition, log, _place: place }.follow(&document))
}

fn heading(run: &Run, workspace: &Workspace) -> Markup {
    let options = &run.options;
    let kinds = [
        (options.destroy, "destroy"),
        (options.refresh_only, "refresh only"),
        (options.skip_refresh, "no refresh"),
        (run.life.mode == Mode::Speculative, "plan only"),
        (run.life.mode == Mode::AutoApply, "auto-apply"),
    ];
    html! {
        nav.trail {
            a href="app" { "Workspaces" }
            a href=(workspace_path(workspace)) { (workspace.name) }
        }
        header.heading {
            div {
                h1 { (parts::title(run)) }
                p.muted {
                    code { (run.id) } " · " (run.created_by.name) " · " (relative(run.created_at))
                    @for (_, kind) in kinds.iter().filter(|(is, _)| *is) { " " span.tag { (kind) } }
                    @for address in &options.target_addrs { " " span.tag { "target " (address) } }
                    @for address in &options.exclude_addrs { " " span.tag { "exclude " (address) } }
                    @for address in &options.replace_addrs { " " span.tag { "replace " (address) } }
                }
            }
            div #status { (parts::status(run, workspace)) }
        }
    }
}

/// Why the run failed or what it waits for, and what the visitor can do about it.
fn notice(visit: &Visit, run: &Run, workspace: &Workspace) -> Result<Markup> {
    let (caller, status) = (visit.caller()?, run.life.status);
    let (tone, _) = parts::describe(status, run);
    if status.is_final() {
        let error = run.progress.error.as_ref().filter(|_| status != Status::Canceled);
        let text = error.map(|error| Painter::default().paint(error.as_bytes()).text());
        return Ok(html! {
            @if let Some(text) = text { section #notice class={ "notice " (tone) } { pre { (text) } } }
        });
    }
    let is_stale = run.waits_in_vain(workspace);
    let is_offered = |action: &RunAction| {
        let is_next_step = match action {
            RunAction::Apply => !is_stale,
            RunAction::Discard => true,
            RunAction::Cancel => run.life.signal.is_none() && !RunAction::Discard.suits(run),
            RunAction::ForceCancel => run.life.signal == Some(Signal::Cancel),
        };
        is_next_step
            && action.suits(run)
            && caller.may(action.right_for(run, caller), &workspace.name)
    };
    let offered: Vec<_> = RunAction::ALL.into_iter().filter(is_offered).collect();
    let url = |action: RunAction| format!("{}/{}", run_path(workspace, &run.id), action.name());
    // In a text area, unlike a field of one line, the Enter key applies nothing.
    let controls = html! {
        @if offered.contains(&RunAction::Apply) {
            textarea name="comment" rows="1" maxlength="1000" placeholder="Comment (optional)" aria-label="Comment" {}
        }
        @for action in &offered {
            @let (class, text) = button(*action, run);
            button #(action.name()) class=(class) formaction=(url(*action)) { (text) }
        }
    };
    Ok(html! {
        section #notice class={ "notice with-form " (tone) } {
            p {
                @if is_stale {
                    strong { "This plan is stale. " }
                } @else if status.awaits_confirmation() {
                    strong { "Review the plan. " }
                }
                @match queue::reason(run, workspace) {
                    Some(reason) => (reason),
                    None => { "The " (run.life.phase) " is under way." }
                }
            }
            @if let Some(last) = offered.last() { (visit.form(&url(*last), controls)) }
        }
    })
}

fn button(action: RunAction, run: &Run) -> (&'static str, &'static str) {
    match action {
        RunAction::Apply if run.options.destroy => ("primary danger", "Confirm and destroy"),
        RunAction::Apply => ("primary", "Confirm and apply"),
        RunAction::Discard => ("plain", "Discard"),
        RunAction::Cancel => ("danger", "Cancel run"),
        RunAction::ForceCancel => ("danger", "Force-cancel"),
    }
}

fn log_card(path: &str, phase: Phase, is_open: bool, log: Markup) -> Markup {
    html! {
        details.card.log #{ (phase) "-log" } open[is_open] {
            summary {
                h2 { @if phase == Phase::Plan { "Plan log" } @else { "Apply log" } }
                a href={ (path) "/" (phase) ".log" } { "Plain text" }
            }
            div.scroller tabindex="0" { pre { (log) } }
        }
    }
}

/// The whole log, without colours.
pub async fn plain_log(visit: Visit, phase: Phase) -> Result<Response> {
    let (run, _) = find_run(&visit).await?;
    let reader = Reader::new(&visit.control.store, &run.id, phase);
    let pieces = stream::try_unfold(reader, |mut reader| async move {
        Ok::<_, Failure>(reader.next().await?.map(|painted| (painted.text(), reader)))
    });
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(pieces)).into_response())
}
