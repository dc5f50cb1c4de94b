//! Workspaces and their locks.

use std::collections::BTreeMap;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::jsonapi::{self, Created, Data, Paging, link, one};
use crate::protocol::WorkspaceId;
use crate::server::api::auth::Caller;
use crate::server::api::body::{self, Named, Params};
use crate::server::api::client::Client;
use crate::server::api::{Document, Shared};
use crate::server::failure::{Failure, Result};
use crate::server::settings::MAX_DOCUMENT_BYTES;
use crate::server::store::{Lock, Workspace};

const MAX_NAME_CHARS: usize = 90;
const MAX_PATH_BYTES: usize = 1024;
const MAX_REASON_CHARS: usize = 1000;

pub fn resource(workspace: &Workspace) -> Value {
    let (reason, holder) = match &workspace.lock {
        None => (None, None),
        Some(Lock::Person { reason }) => (Some(reason.clone()), None),
        Some(Lock::Run { run }) => (Some(format!("held by {run}")), Some(run)),
        Some(Lock::Stranded { run, cause, .. }) => {
            (Some(format!("resources may exist outside the state after {run}: {cause}")), Some(run))
        }
    };
    let mut relationships = json!({"organization": link("organizations", &workspace.organization)});
    if let Some(run) = holder {
        relationships["current-run"] = link("runs", run.as_str());
    }
    json!({
        "type": "workspaces",
        "id": workspace.id,
        "attributes": {
            "name": workspace.name,
            "created-at": workspace.created_at,
            "working-directory": workspace.working_directory,
            "locked": workspace.lock.is_some(),
            "locked-reason": reason,
            "execution-mode": "remote",
            "operations": true,
            "terraform-version": "latest",
            "structured-run-output-enabled": false,
            "tag-names": [],
            "permissions": {
                "can-queue-run": true,
                "can-queue-apply": true,
                "can-queue-destroy": true,
                "can-update": true,
                "can-lock": true,
                "can-unlock": true,
                "can-force-unlock": true,
            },
        },
        "relationships": relationships,
    })
}

/// The `terraform-version` that a CLI sends by itself is no pin, and is not read.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    name: Option<String>,
    working_directory: Option<String>,
    execution_mode: Option<String>,
}

impl Attributes {
    fn apply_to(self, workspace: &mut Workspace) -> Result<()> {
        if self.name.is_some_and(|name| name != workspace.name) {
            return Err(Failure::invalid("a workspace cannot be renamed"));
        }
        if self.execution_mode.is_some_and(|mode| mode != "remote" && mode != "agent") {
            return Err(Failure::invalid("runs always go to agents; leave `execution-mode` out"));
        }
        if let Some(dir) = self.working_directory {
            let escapes = dir.starts_with('/') || dir.split('/').any(|part| part == "..");
            if escapes || dir.len() > MAX_PATH_BYTES || dir.contains(char::is_control) {
                return Err(Failure::invalid(format!(
                    "`working-directory` is a relative path inside the configuration, without `..`, \
                     of at most {MAX_PATH_BYTES} bytes"
                )));
            }
            workspace.working_directory = dir;
        }
        Ok(())
    }
}

/// A name ends up in paths and in commands that users paste.
fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if (1..=MAX_NAME_CHARS).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "a workspace's name has 1 to {MAX_NAME_CHARS} ASCII letters, digits, `-` or `_`"
    )))
}

pub async fn create(
    State(control): Shared,
    client: Client,
    Named(organization): Named<String>,
    body: Body,
) -> Result<Created> {
    let attributes: Attributes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES).await?;
    let mut workspace = Workspace {
        id: WorkspaceId::random(),
        organization,
        name: attributes.name.clone().unwrap_or_default(),
        created_at: Timestamp::now(),
        working_directory: String::new(),
        lock: None,
        current_state: None,
    };
    check_name(&workspace.name)?;
    attributes.apply_to(&mut workspace)?;
    let mut db = control.store.write().await?;
    db.require_organization(&workspace.organization).await?;
    if !db.add_workspace(&workspace).await? {
        if client.cli.is_none() {
            let detail = format!("the name {} has already been taken", workspace.name);
            return Err(Failure::invalid(detail));
        }
        // A CLI has just found the name free, so another `init` was quicker.
        workspace = db.workspace_named(&workspace.organization, &workspace.name).await?;
    }
    db.commit().await?;
    Ok(jsonapi::created(resource(&workspace)))
}

pub async fn list(
    State(control): Shared,
    Named(organization): Named<String>,
    Params(paging): Params<Paging>,
    Params(params): Params<BTreeMap<String, String>>,
) -> Result<Document> {
    // To ignore a tag would offer the CLI workspaces that its configuration does not mean.
    if params.keys().any(|key| key == "search[tags]" || key.starts_with("filter[tagged]")) {
        let detail =
            "workspaces have no tags here; choose one with `workspaces { name = \"...\" }`";
        return Err(Failure::invalid(detail));
    }
    let mut db = control.store.read();
    db.require_organization(&organization).await?;
    let part = params.get("search[name]").map_or("", String::as_str);
    Ok(paging.document(db.workspaces(&organization, part, paging.page()).await?, resource))
}

pub async fn read(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(id): Named<WorkspaceId>,
) -> Result<Document> {
    caller.may_read(&id)?;
    Ok(one(resource(&control.store.read().workspace(&id).await?)))
}

pub async fn read_by_name(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named((organization, name)): Named<(String, String)>,
) -> Result<Document> {
    let workspace = control.store.read().workspace_named(&organization, &name).await?;
    caller.may_read(&workspace.id)?;
    Ok(one(resource(&workspace)))
}

pub async fn update(
    State(control): Shared,
    Named(id): Named<WorkspaceId>,
    body: Body,
) -> Result<Document> {
    let attributes: Attributes = jsonapi::attributes(body, MAX_DOCUMENT_BYTES).await?;
    let mut change = control.change(&id).await?;
    attributes.apply_to(&mut change.workspace)?;
    Ok(one(resource(&change.commit().await?)))
}

pub async fn update_by_name(
    State(control): Shared,
    Named((organization, name)): Named<(String, String)>,
    body: Body,
) -> Result<Document> {
    let id = control.store.read().workspace_named(&organization, &name).await?.id;
    update(State(control), Named(id), body).await
}

/// A CLI prints its own words for a 409 on these routes, and the server's for a 423.
fn lock_answer(client: &Client, result: Result<Workspace>) -> Result<Document> {
    match result {
        Ok(workspace) => Ok(one(resource(&workspace))),
        Err(failure) if failure.status == StatusCode::CONFLICT && client.cli.is_some() => {
            Err(Failure { status: StatusCode::LOCKED, ..failure })
        }
        Err(failure) => Err(failure),
    }
}

pub async fn lock(
    State(control): Shared,
    client: Client,
    Named(id): Named<WorkspaceId>,
    body: Body,
) -> Result<Document> {
    /// The API documents a bare `reason`; the CLIs send it as a resource's attribute.
    #[derive(Deserialize)]
    struct Request {
        reason: Option<String>,
        #[serde(flatten)]
        wrapped: Option<Data<Value>>,
    }
    let Request { reason, wrapped } = body::json(body, MAX_DOCUMENT_BYTES).await?;
    let wrapped =
        wrapped.as_ref().and_then(|wrapped| wrapped.data["attributes"]["reason"].as_str());
    let reason = reason.as_deref().or(wrapped).unwrap_or("none given");
    lock_answer(&client, control.lock(&id, reason.chars().take(MAX_REASON_CHARS).collect()).await)
}

pub async fn unlock(
    State(control): Shared,
    client: Client,
    Named(id): Named<WorkspaceId>,
) -> Result<Document> {
    lock_answer(&client, control.unlock(&id).await)
}

pub async fn force_unlock(
    State(control): Shared,
    client: Client,
    Named(id): Named<WorkspaceId>,
) -> Result<Document> {
    lock_answer(&client, control.force_unlock(&id).await)
}
