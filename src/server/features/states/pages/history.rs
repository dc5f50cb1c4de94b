//! A workspace's states, and the difference between two of them.

use axum::response::Response;
use maud::{Markup, html};

use crate::server::authz::{Action, authorize};
use crate::server::base::{Failure, Page, Result};
use crate::server::features::states::service::{self, Contents, Difference};
use crate::server::http::page::frames::workspace_page;
use crate::server::http::page::parts::{badge, pager, relative, select, table, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{StateStatus, StateVersion, Workspace, run_path, workspace_path};

/// The versions that the list for comparing offers. Any other can be named in the query.
const NEWEST: Page = Page { number: 1, size: 100 };

async fn readable_workspace(request: &PageRequest) -> Result<(Workspace, String)> {
    let workspace = request.workspace().await?;
    authorize(request.principal()?, Action::ReadStateHistory, &workspace)?;
    let path = format!("{}/states", workspace_path(&workspace));
    Ok((workspace, path))
}

pub async fn list(request: PageRequest) -> Result<Response> {
    let (workspace, path) = readable_workspace(&request).await?;
    let context = &request.context;
    let versions =
        service::list_versions(context, &workspace.id, StateStatus::Finalized, request.page())
            .await?;
    let mut rows = Vec::new();
    for version in &versions.items {
        let author = service::author_of(context, version).await?;
        rows.push(html! {
            tr {
                td.lead {
                    a href={ (path) "/" (version.id) } { strong { "Serial " (version.serial) } }
                    @if workspace.current_state.as_ref() == Some(&version.id) { " " (badge(tone::GOOD, "Current")) }
                    small { code { (version.id) } }
                }
                td data-label="By" { (author) }
                td {
                    @match &version.run {
                        Some(run) => a href=(run_path(&workspace, run)) { code { (run) } },
                        None => span.muted { "without a run" },
                    }
                }
                td.end.muted { (relative(version.created_at)) }
            }
        });
    }
    let content = html! {
        (table(&["State", "Author", "Run", "Written"], &rows, "This server has no state of the workspace."))
        (pager(&request, &path, versions.total as usize))
    };
    Ok(workspace_page(&request, &workspace, "States", content))
}

async fn own_version(
    request: &PageRequest,
    workspace: &Workspace,
    id: &str,
) -> Result<StateVersion> {
    let missing = || Failure::not_found("state version");
    let version =
        service::get_version(&request.context, &id.parse().map_err(|_| missing())?).await?;
    let is_own = version.workspace == workspace.id && version.blob.is_some();
    is_own.then_some(version).ok_or_else(missing)
}

pub async fn compare(request: PageRequest) -> Result<Response> {
    let (workspace, path) = readable_workspace(&request).await?;
    let (context, principal) = (&request.context, request.principal()?);
    let new = own_version(&request, &workspace, &request.parameter::<String>("version")?).await?;
    let old = match request.field("since") {
        "" => service::version_before(context, &new).await?,
        id => Some(own_version(&request, &workspace, id).await?),
    };
    let before = match &old {
        Some(old) => service::read_contents(context, principal, &workspace, &old.id).await?,
        None => Contents::default(),
    };
    let differences =
        service::read_contents(context, principal, &workspace, &new.id).await?.since(&before);

    let mut others =
        service::list_versions(context, &workspace.id, StateStatus::Finalized, NEWEST).await?.items;
    others.retain(|it| it.id != new.id && old.as_ref().is_none_or(|old| old.id != it.id));
    let label = |it: &StateVersion| {
        format!("Serial {}, {}", it.serial, it.created_at.strftime("%F %R UTC"))
    };
    let labels = Vec::from_iter(old.iter().chain(&others).map(|it| (it.id.as_str(), label(it))));
    let nothing = old.is_none().then_some(("", "An empty state"));
    let options = Vec::from_iter(
        nothing.into_iter().chain(labels.iter().map(|(id, label)| (*id, label.as_str()))),
    );
    let (here, author) = (format!("{path}/{}", new.id), service::author_of(context, &new).await?);
    let rows = Vec::from_iter(request.page_of(&differences).iter().map(row));
    let content = html! {
        p.subheading {
            strong { "Serial " (new.serial) } " · " (author) " · " (relative(new.created_at))
            " · values are left out, since any may be a secret"
        }
        form.filters action=(here) {
            (select("since", "Compared with", &options, old.as_ref().map_or("", |old| old.id.as_str())))
            button #compare { "Compare" }
        }
        (table(&["Resource", "Attributes", "Change"], &rows, "No resource or output differs."))
        (pager(&request, &here, differences.len()))
    };
    Ok(workspace_page(&request, &workspace, "States", content))
}

fn row(Difference { address, fate, names }: &Difference) -> Markup {
    html! {
        tr {
            td.lead { code { (address) } }
            td.reason { @for name in names { code.tag { (name) } " " } }
            td.end { span class={ "action " (fate) } { (fate) } }
        }
    }
}
