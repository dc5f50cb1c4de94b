//! A workspace's everyday settings. `outrider workspace update` has all of them.

use axum::response::Response;
use humantime::{format_duration, parse_duration};
use maud::html;

use super::{network, repository};
use crate::protocol::EngineKind;
use crate::server::authz::{Action, authorize, may};
use crate::server::base::{Failure, Result, fingerprint, to_body};
use crate::server::features::workspaces::service;
use crate::server::http::page::frames::workspace_page;
use crate::server::http::page::parts::{checkbox, select};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{WorkspaceSettings, workspace_path};

const ENGINES: [(&str, &str); 3] = [
    ("", "That of the CLI, or else of the state"),
    ("terraform", "Terraform"),
    ("tofu", "OpenTofu"),
];

/// The form sends every field, so it must not be saved over what someone else has changed.
fn revision(settings: &WorkspaceSettings) -> Result<String> {
    Ok(fingerprint(&to_body(settings)?))
}

pub async fn show(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let (settings, execution) = (&workspace.settings, &workspace.settings.execution);
    let may_change = may(request.principal()?, Action::UpdateWorkspace, &workspace);
    let interval = settings
        .assessments_enabled
        .then(|| format_duration(settings.assessment_interval()).to_string());
    let tags = Vec::from_iter(settings.tags.iter().map(String::as_str)).join(", ");
    let repository = repository::fields(&request, &settings.git).await?;
    let fields = html! {
        input type="hidden" name="revision" value=(revision(settings)?);
        fieldset disabled[!may_change] {
            label { "Description" textarea name="description" rows="1" maxlength="1000" { (settings.description) } }
            label { "Tags, with commas" input name="tags" value=(tags); }
            div.row {
                (select("engine", "Engine", &ENGINES, execution.engine.map_or("", |engine| engine.program())))
                label { "Version" input name="version" value=[&execution.engine_version] placeholder="The agent's own"; }
            }
            div.row {
                label { "Working directory" input name="directory" value=(execution.working_directory); }
                label { "Check for drift every" input name="drift" value=[interval] placeholder="Never; or such as 24h"; }
            }
            (repository)
            (checkbox("auto-apply", "Apply a plan without asking", settings.auto_apply))
            p.muted {
                "The state is " @if execution.own_backend { "in its own backend" } @else { "on this server" }
                ". Runs are carried out by " @if settings.local_execution { "the CLI itself." } @else { "agents." }
            }
            @if may_change { button.primary #save { "Save" } }
        }
    };
    let content = html! {
        @if request.is_checked("saved") { p.notice.good role="status" { "The settings are saved." } }
        section.card.form { (request.form(&format!("{}/settings", workspace_path(&workspace)), fields)) }
        (network::card(&request.context, &workspace).await?)
    };
    Ok(workspace_page(&request, &workspace, "Settings", content))
}

pub async fn save(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    authorize(request.principal()?, Action::UpdateWorkspace, &workspace)?;
    let git = repository::chosen(&request, &workspace.settings.git).await?;
    let edit = |settings: &mut WorkspaceSettings| {
        take_form(&request, settings).map(|()| settings.git = git)
    };
    service::update_workspace(&request.context, request.principal()?, &workspace.id, edit).await?;
    Ok(request.redirect(&format!("{}/settings?saved=1", workspace_path(&workspace))))
}

fn take_form(request: &PageRequest, settings: &mut WorkspaceSettings) -> Result<()> {
    if request.field("revision") != revision(settings)? {
        return Err(Failure::conflict(
            "somebody has changed the settings meanwhile; reload them, and try again",
        ));
    }
    let given = |name| Some(request.field(name)).filter(|text| !text.is_empty());
    let interval = given("drift").map(parse_duration).transpose();
    let interval = interval.map_err(|_| {
        Failure::invalid("write the time between drift checks as in 24h, or leave it empty")
    })?;
    let tags = request.field("tags").split(',').map(str::trim).filter(|tag| !tag.is_empty());
    settings.description = request.text_area("description").trim().to_owned();
    settings.tags = tags.map(str::to_owned).collect();
    settings.auto_apply = request.is_checked("auto-apply");
    settings.assessments_enabled = interval.is_some();
    settings.assessment_interval = interval.or(settings.assessment_interval);
    let execution = &mut settings.execution;
    execution.engine = match given("engine") {
        None => None,
        Some("terraform") => Some(EngineKind::Terraform),
        Some("tofu") => Some(EngineKind::Tofu),
        Some(_) => return Err(Failure::invalid("choose an engine from the list")),
    };
    execution.engine_version = given("version").filter(|it| *it != "latest").map(str::to_owned);
    execution.working_directory = request.field("directory").to_owned();
    Ok(())
}
