//! The page on which a person reviews and accepts the recovery of a run.

use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};

use super::service::{self, Acceptance, PROPOSAL_OUTDATED};
use crate::protocol::RunId;
use crate::recovery::Report;
use crate::server::authz::{Action, may};
use crate::server::base::{Failure, Result};
use crate::server::features::runs;
use crate::server::http::Route;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::sentence;
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Workspace, recovery_path, run_path, workspace_path};

const PATH: &str = "/app/{org}/{name}/runs/{run}/recover";
const OUTDATED: &str = "nothing was stored, because the proposal had changed; this is the new one";

pub fn routes() -> Vec<Route> {
    vec![Route::page(PATH, show), Route::form(PATH, act)]
}

async fn find(request: &PageRequest) -> Result<(Workspace, RunId)> {
    let workspace = request.workspace().await?;
    let run = runs::service::get_run(&request.context, &request.parameter("run")?).await?;
    (run.workspace == workspace.id)
        .then_some((workspace, run.id))
        .ok_or_else(|| Failure::not_found("run"))
}

async fn show(request: PageRequest) -> Result<Response> {
    let (workspace, run) = find(&request).await?;
    let report = proposal(&request, &workspace, &run).await?;
    draw(&request, &workspace, &run, &report, false)
}

async fn proposal(request: &PageRequest, workspace: &Workspace, run: &RunId) -> Result<Report> {
    let report = service::propose(&request.context, request.principal()?, workspace, None).await?;
    let is_of_another = report.run.as_ref().is_some_and(|lost| lost != run.as_str());
    Ok(if is_of_another { Report::default() } else { report })
}

/// An acceptance answers with its result and not with a redirect, since the `import` blocks are not
/// stored.
async fn act(request: PageRequest) -> Result<Response> {
    let (workspace, run) = find(&request).await?;
    let (context, principal) = (&request.context, request.principal()?);
    if request.field("agent") == "stop" {
        service::stop_lost_agent(context, principal, &workspace).await?;
        return Ok(request.redirect(&recovery_path(&workspace, &run)));
    }
    let (digest, keep_runs) = (request.field("digest").into(), request.field("runs") == "keep");
    let ignore_running_agent = request.field("has-ended") == "on";
    let acceptance = Acceptance { digest, keep_runs, ignore_running_agent, offered: None };
    match service::accept(context, principal, &workspace, acceptance).await {
        Err(refusal) if refusal.code == Some(PROPOSAL_OUTDATED) => {
            let mut report = proposal(&request, &workspace, &run).await?;
            report.warnings.insert(0, OUTDATED.to_owned());
            let mut page = draw(&request, &workspace, &run, &report, false)?;
            *page.status_mut() = StatusCode::CONFLICT;
            Ok(page)
        }
        report => draw(&request, &workspace, &run, &report?, keep_runs),
    }
}

fn draw(
    request: &PageRequest,
    workspace: &Workspace,
    run: &RunId,
    report: &Report,
    keep_runs: bool,
) -> Result<Response> {
    let may_accept = may(request.principal()?, Action::BreakAnyLock, workspace);
    let sections = report.sections();
    let content = html! {
        nav.trail {
            a href="app" { "Workspaces" }
            a href=(workspace_path(workspace)) { (workspace.name) }
            a href=(run_path(workspace, run)) { (run) }
        }
        header.heading { h1 { "Recover the apply" } }
        @if report.run.is_none() {
            p #notice .notice.good { "There is nothing to recover." }
        } @else if report.accepted {
            p #notice .notice.good { (report.outcome(keep_runs)) }
        } @else {
            section #notice .notice.with-form.warn {
                p { strong { "Review the proposal. " } (report.outcome(keep_runs)) }
                @if may_accept {
                    (request.form(&recovery_path(workspace, run), controls(report)))
                } @else {
                    span.muted { "Only an admin of the workspace can accept it." }
                }
            }
        }
        @for warning in &report.warnings { p.notice.warn { (sentence(warning)) } }
        @if !sections.is_empty() {
            section.card.findings #findings {
                @for section in &sections {
                    p { (section.heading) }
                    @if !section.items.is_empty() {
                        ul { @for item in &section.items { li { code { (item) } } } }
                    }
                }
            }
        }
        @if !report.import_blocks.is_empty() {
            section.card.log #imports {
                h2 { "Import blocks" small { "Copy them into the configuration: they are not stored." } }
                pre { (report.import_blocks) }
            }
        }
    };
    Ok(page(request, Tab::Workspaces, &format!("Recover · {}", workspace.name), content))
}

fn controls(report: &Report) -> Markup {
    let is_running = report.agent.as_ref().is_some_and(|agent| agent.running);
    html! {
        input type="hidden" name="digest" value=[&report.digest];
        @if is_running {
            button.primary #stop-agent name="agent" value="stop" formnovalidate { "Stop the agent" }
            // Nomad cannot tell a node that is gone for good from one that is cut off.
            label { input type="checkbox" name="has-ended" required; " I know that it has ended" }
        }
        @if !report.waiting_runs.is_empty() {
            button.plain #keep-runs name="runs" value="keep" { "Accept, but keep the runs" }
        }
        button.plain[is_running].primary[!is_running] #accept { "Accept" }
    }
}
