//! Queues a run of code that the server has already. Nothing is applied until someone confirms it.

use axum::response::Response;
use maud::html;

use crate::protocol::PlanOptions;
use crate::server::authz::{Action, authorize};
use crate::server::base::{Failure, Result};
use crate::server::features::runs::service::NewRun;
use crate::server::features::{drift, runs};
use crate::server::http::page::frames::workspace_page;
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Mode, run_path, workspace_path};

const KINDS: [(&str, &str, &str); 4] = [
    ("apply", "Plan and apply", "The newest uploaded configuration, with the stored variables."),
    ("plan", "Plan only", "The same, but it cannot be applied and takes no lock."),
    ("mend", "Mend drift", "Put things back as the last applied configuration describes them."),
    ("refresh", "Accept drift", "Change nothing but the state, so that it says how things are."),
];

pub async fn show(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    authorize(request.principal()?, Action::QueueRun, &workspace)?;
    let chosen = Some(request.field("kind")).filter(|it| !it.is_empty()).unwrap_or("apply");
    let fields = html! {
        fieldset {
            @for (kind, name, meaning) in KINDS {
                label.check {
                    input type="radio" name="kind" value=(kind) checked[kind == chosen];
                    span { (name) small { (meaning) } }
                }
            }
            label { "What it is for" input name="message" maxlength="1000"; }
            button.primary #queue { "Start the plan" }
        }
    };
    let content = html! {
        section.card.form {
            h2 { "New run" small { "An apply waits for confirmation." } }
            @if workspace.current_configuration.is_some() {
                (request.form(&format!("{}/new-run", workspace_path(&workspace)), fields))
            } @else {
                p.empty { "The server has no configuration of this workspace yet. " code { "terraform apply" } " uploads one." }
            }
        }
    };
    Ok(workspace_page(&request, &workspace, "New run", content))
}

pub async fn queue(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let (context, principal, kind) =
        (&request.context, request.principal()?, request.field("kind"));
    let (_, name, _) = KINDS
        .iter()
        .find(|(known, ..)| *known == kind)
        .ok_or_else(|| Failure::invalid("choose a kind of run"))?;
    let new = NewRun {
        mode: Some(if kind == "plan" { Mode::Speculative } else { Mode::Interactive }),
        message: Some(request.field("message"))
            .filter(|it| !it.is_empty())
            .unwrap_or(name)
            .to_owned(),
        options: PlanOptions { refresh_only: kind == "refresh", ..PlanOptions::default() },
        ..NewRun::of(workspace.id.clone())
    };
    let run = if ["mend", "refresh"].contains(&kind) {
        drift::service::mend_drift(context, principal, new).await?
    } else {
        runs::service::create_run(context, principal, new).await?.0
    };
    Ok(request.redirect(&run_path(&workspace, &run.id)))
}
