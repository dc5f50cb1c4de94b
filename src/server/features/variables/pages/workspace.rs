//! The variables that a workspace's runs get, and where each comes from.

use std::collections::HashSet;

use axum::response::Response;
use maud::{Markup, html};
use serde_json::json;

use super::cells::key_and_value;
use crate::server::authz::{Action, may};
use crate::server::base::{Failure, Result};
use crate::server::features::variables::records::{StoredVariable, VariableOwner};
use crate::server::features::variables::service;
use crate::server::http::page::frames::workspace_page;
use crate::server::http::page::parts::{badge, checkbox, pager, select, table, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Workspace, workspace_path};

const CATEGORIES: [(&str, &str); 2] =
    [("terraform", "Terraform variable"), ("env", "Environment variable")];

fn path_of(workspace: &Workspace) -> String {
    format!("{}/variables", workspace_path(workspace))
}

pub async fn show(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let (context, principal, path) = (&request.context, request.principal()?, path_of(&workspace));
    let may_change = may(principal, Action::ManageVariables, &workspace);
    let may_apply = may(principal, Action::ReadApplyOnlyVariables, &workspace);
    let sets = service::sets_of_workspace(context, &workspace.id).await?;
    let mut all = service::list_effective_variables(context, &workspace.id).await?;
    let effective: HashSet<_> = all.iter().map(|it| it.id.to_string()).collect();
    let own =
        service::list_variables(context, &VariableOwner::Workspace(workspace.id.clone())).await?;
    all.extend(own.into_iter().filter(|it| !effective.contains(it.id.as_str())));
    let row = |variable: &StoredVariable| {
        let set = sets.iter().find(|set| set.id.as_str() == variable.owner.id());
        Ok(html! {
            tr {
                (key_and_value(context, variable, may_apply)?)
                td data-label="From" {
                    @if let Some(set) = set { "the set " (set.name) } @else { "this workspace" }
                    @if !effective.contains(variable.id.as_str()) { " " (badge(tone::WARN, "Overruled")) }
                }
                td.end {
                    @if may_change && set.is_none() {
                        (request.form(&format!("{path}/{}/delete", variable.id), html! {
                            button.danger aria-label={ "Delete " (variable.key) } { "Delete" }
                        }))
                    }
                }
            }
        })
    };
    let rows = request.page_of(&all).iter().map(row).collect::<Result<Vec<_>>>()?;
    let content = html! {
        (table(&["Variable", "Value", "From", ""], &rows, "Runs get no stored variable."))
        (pager(&request, &path, all.len()))
        @if may_change { section.card.form { h2 { "Set a variable" } (request.form(&path, fields())) } }
    };
    Ok(workspace_page(&request, &workspace, "Variables", content))
}

fn fields() -> Markup {
    html! {
        fieldset {
            div.row {
                label { "Key" input #key name="key" required maxlength="255" autocomplete="off"; }
                (select("category", "Kind", &CATEGORIES, ""))
            }
            label { "Value" textarea #value name="value" rows="2" autocomplete="off" spellcheck="false" {} }
            div.row {
                (checkbox("sensitive", "Sensitive: never show it again", false))
                (checkbox("hcl", "The value is HCL", false))
            }
            button.primary #set { "Set" }
        }
    }
}

/// Replaces the value of a key that exists. One that was sensitive stays so.
pub async fn save(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let (context, owner) = (&request.context, VariableOwner::Workspace(workspace.id.clone()));
    let (key, category) = (request.field("key"), request.field("category"));
    let own = service::list_variables(context, &owner).await?;
    let old = own.iter().find(|it| it.key == key && json!(it.category) == category);
    let changes = json!({
        "key": key,
        "category": category,
        "value": request.text_area("value"),
        "hcl": request.is_checked("hcl"),
        "sensitive": request.is_checked("sensitive").then_some(true),
    });
    let changes = serde_json::from_value(changes)
        .map_err(|_| Failure::invalid("choose a kind of variable"))?;
    service::save_variable(context, request.principal()?, &owner, old.map(|old| &old.id), changes)
        .await?;
    Ok(request.redirect(&path_of(&workspace)))
}

pub async fn delete(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let (owner, id) =
        (VariableOwner::Workspace(workspace.id.clone()), request.parameter("variable")?);
    service::delete_variable(&request.context, request.principal()?, &owner, &id).await?;
    Ok(request.redirect(&path_of(&workspace)))
}
