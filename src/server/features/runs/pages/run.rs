//! A run's page, and what its buttons do.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use maud::{Markup, PreEscaped, html};

use super::find::find_run;
use super::live::{Follower, GAP, POLL_SECONDS, PageVersion, Streams, Subscription};
use super::log::Reader;
use super::{approvals, changes, network, origin, policies, queue, timeline};
use crate::protocol::{Phase, Signal};
use crate::server::authz::{Action, may};
use crate::server::base::{Failure, Result};
use crate::server::features::runs::actions::RunAction;
use crate::server::features::runs::service;
use crate::server::http::page::ansi::Painter;
use crate::server::http::page::layout::{Tab, document, page, reload_after};
use crate::server::http::page::parts::{self, relative};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Mode, Run, Status, Workspace, run_path, workspace_path};

pub async fn act(request: PageRequest, action: RunAction) -> Result<Response> {
    let (run, workspace) = find_run(&request).await?;
    let comment = Some(request.field("comment")).filter(|comment| !comment.is_empty());
    service::act_on_run(&request.context, request.principal()?, &run.id, action, comment).await?;
    Ok(request.redirect(&run_path(&workspace, &run.id)))
}

pub async fn comment(request: PageRequest) -> Result<Response> {
    let (run, workspace) = find_run(&request).await?;
    service::add_comment(&request.context, request.principal()?, &run.id, request.field("body"))
        .await?;
    Ok(request.redirect(&run_path(&workspace, &run.id)))
}

fn comment_form(request: &PageRequest, workspace: &Workspace, path: &str) -> Result<Markup> {
    let fields = html! {
        textarea #comment-body name="body" rows="2" required maxlength=(service::MAX_COMMENT_CHARS) placeholder="Add a comment" aria-label="Add a comment" {}
        button #comment { "Comment" }
    };
    Ok(html! {
        @if may(request.principal()?, Action::CommentOnRun, workspace) {
            footer.stacked { (request.form(&format!("{path}/comments"), fields)) }
        }
    })
}

pub async fn show(request: PageRequest, streams: Streams) -> Result<Response> {
    request.principal()?;
    let news = Subscription::of(&request, &request.parameter("run")?);
    let (run, workspace) = find_run(&request).await?;
    let (context, status) = (&request.context, run.life.status);
    let entries = service::timeline(context, &run.id).await?;
    let path = run_path(&workspace, &run.id);
    let phase = if run.life.is_parked() { Phase::Plan } else { run.life.phase };
    let mut log = Reader::new(context, &run.id, phase);
    let slot = if status.is_final() { None } else { streams.take_slot(&request) };
    // The log that may grow comes last, so that all else is drawn while it does.
    let content = html! {
        @if slot.is_none() && !status.is_final() && !run.life.is_parked() {
            (reload_after(POLL_SECONDS))
        }
        (heading(&run, &workspace))
        (notice(&request, &run, &workspace)?)
        div.columns {
            aside {
                (approvals::card(&request, &run, &workspace).await?)
                (origin::card(request.principal()?, &run, &workspace))
                (timeline::card(&run, &entries, comment_form(&request, &workspace, &path)?))
            }
            div.running[matches!(status, Status::ApplyQueued | Status::Applying)] {
                (policies::card(&request, &run, &workspace).await?)
                (origin::review(&run, &workspace))
                (changes::card(&request, &run, &path).await?)
                (network::cards(&run))
                @if phase == Phase::Apply {
                    (log_card(&path, Phase::Plan, false, Reader::new(context, &run.id, Phase::Plan).tail().await?))
                }
                (log_card(&path, phase, true, html! { (log.tail().await?) (PreEscaped(GAP)) }))
            }
        }
    };
    let title = format!("{} · {}", parts::describe(status, &run).1, workspace.name);
    let Some(slot) = slot else { return Ok(page(&request, Tab::Workspaces, &title, content)) };
    let document = document(&request, Tab::Workspaces, &title, content);
    let version = PageVersion::of(&run, &workspace, &entries);
    Ok(Follower { request, news, version, log, _slot: slot }.follow(&document))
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
fn notice(request: &PageRequest, run: &Run, workspace: &Workspace) -> Result<Markup> {
    let (principal, status) = (request.principal()?, run.life.status);
    let (tone, _) = parts::describe(status, run);
    if status.is_final() {
        let error = run.progress.error.as_ref().filter(|_| status != Status::Canceled);
        let text = error.map(|error| Painter::default().paint(error.as_bytes()).text());
        return Ok(html! {
            @if workspace.run_to_recover() == Some(&run.id) { (parts::recovery_notice(workspace)) }
            @if let Some(text) = text { section #notice class={ "notice " (tone) } { pre { (text) } } }
        });
    }
    let is_stale = run.awaits_with_stale_plan(workspace);
    let is_offered = |action: &RunAction| {
        let is_next_step = match action {
            RunAction::Apply => !is_stale && !run.awaits_override(),
            RunAction::Discard => true,
            RunAction::Cancel => run.life.signal.is_none() && !RunAction::Discard.suits(run),
            RunAction::ForceCancel => run.life.signal == Some(Signal::Cancel),
        };
        is_next_step
            && action.suits(run)
            && may(principal, action.needed_on(run, principal), workspace)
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
                } @else if run.life.is_parked() {
                    strong { "Review the plan. " }
                }
                @match queue::reason(run, workspace) {
                    Some(reason) => (reason),
                    None => { "The " (run.life.phase) " is under way." }
                }
            }
            @if let Some(last) = offered.last() { (request.form(&url(*last), controls)) }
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
pub async fn plain_log(request: PageRequest, phase: Phase) -> Result<Response> {
    let (run, _) = find_run(&request).await?;
    let reader = Reader::new(&request.context, &run.id, phase);
    let pieces = stream::try_unfold(reader, |mut reader| async move {
        Ok::<_, Failure>(reader.next().await?.map(|painted| (painted.text(), reader)))
    });
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(pieces)).into_response())
}
