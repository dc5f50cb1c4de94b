//! The list of modules, and one version of a module: its manual, and who uses it.

use axum::response::Response;
use maud::{Markup, html};

use super::readme;
use crate::server::authz::{Action, Resource, authorize};
use crate::server::base::{Listing, ORGANIZATION, Result};
use crate::server::features::registry::records::{Input, Manual, Module, Output, Version};
use crate::server::features::registry::service::{self, Entry, Search};
use crate::server::http::Route;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::{badge, pager, relative, sentence, table, tone};
use crate::server::http::page::request::{PageRequest, query_string};
use crate::server::model::{Workspace, workspace_path};

const PATH: &str = "app/settings/modules";
const SECTIONS: [(&str, &str); 5] = [
    ("", "README"),
    ("inputs", "Inputs"),
    ("outputs", "Outputs"),
    ("versions", "Versions"),
    ("workspaces", "Workspaces"),
];

pub fn routes() -> Vec<Route> {
    vec![
        Route::page("/app/settings/modules", list),
        Route::page("/app/settings/modules/{name}/{provider}", show),
    ]
}

fn path_of(module: &Module) -> String {
    format!("{PATH}/{}", module.title())
}

fn link_to(module: &Module, version: &str, section: &str) -> String {
    let pairs = [("version", version), ("show", section)];
    let pairs = Vec::from_iter(pairs.into_iter().filter(|(_, value)| !value.is_empty()));
    format!("{}?{}", path_of(module), query_string(&pairs)).trim_end_matches('?').to_owned()
}

async fn list(request: PageRequest) -> Result<Response> {
    authorize(request.principal()?, Action::ReadModules, Resource::Site)?;
    let search = Search { text: request.field("q"), ..Search::default() };
    let Listing { items, total } =
        service::list_modules(&request.context, &search, request.page()).await?;
    let row = |entry: &Entry| {
        let (Entry { module, .. }, latest) = (entry, entry.latest());
        html! {
            tr {
                td.lead { a href=(path_of(module)) { strong { (module.name) } } " " span.tag { (module.provider) } }
                td { @if let Some(latest) = latest { code { (latest.version) } } }
                td.end.muted { @if let Some(it) = latest.and_then(|it| it.package.as_ref()) { (relative(it.published_at)) } }
            }
        }
    };
    let empty = if search.text.is_empty() {
        "There is no module yet. “outrider module publish” publishes one."
    } else {
        "No module matches."
    };
    let content = html! {
        header.heading {
            h1 { "Modules " span.count { (total) } }
            form action=(PATH) { input type="search" name="q" value=(search.text) placeholder="Find a module" aria-label="Find a module"; }
        }
        (table(&["Module", "Latest version", "Published"], &Vec::from_iter(items.iter().map(row)), empty))
        (pager(&request, PATH, total as usize))
    };
    Ok(page(&request, Tab::Modules, "Modules", content))
}

async fn show(request: PageRequest) -> Result<Response> {
    let (context, principal) = (&request.context, request.principal()?);
    authorize(principal, Action::ReadModules, Resource::Site)?;
    let (name, provider): (String, String) =
        (request.parameter("name")?, request.parameter("provider")?);
    let entry = service::find_module(context, ORGANIZATION, &name, &provider).await?;
    let (module, asked, section) = (&entry.module, request.field("version"), request.field("show"));
    let version =
        if asked.is_empty() { entry.latest() } else { Some(entry.published_version(asked)?) };
    let manual = match version {
        Some(version) => service::manual_of(context, version).await?,
        None => Manual::default(),
    };
    let users = service::users_of(context, principal, module).await?;
    let [host, namespace] = service::own_names(context).await?;

    let counts =
        [0, manual.inputs.len(), manual.outputs.len(), entry.published().count(), users.len()];
    let body = match section {
        "inputs" => inputs(&manual.inputs),
        "outputs" => outputs(&manual.outputs),
        "versions" => versions(&request, &entry, &users),
        "workspaces" => workspaces(&request, &entry, &users),
        _ if version.is_none() => {
            html! { section.card { p.empty { "No version is published yet." } } }
        }
        _ if manual.readme.is_empty() => {
            html! { section.card { p.empty { "It has no README.md." } } }
        }
        _ => html! { article.card.readme { (readme::render(&manual.readme)) } },
    };
    let content = html! {
        nav.trail { a href=(PATH) { "Modules" } }
        header.heading {
            h1 {
                (module.title())
                @if let Some(version) = version { " " span.count { (version.version) } }
            }
            @if let Some(latest) = entry.latest().filter(|it| version.is_some_and(|shown| shown.id != it.id)) {
                a.button href=(link_to(module, "", section)) { "The latest is " (latest.version) }
            }
        }
        nav.sections {
            @for ((each, title), count) in SECTIONS.into_iter().zip(counts) {
                a href=(link_to(module, asked, each)) aria-current=[(each == section).then_some("page")] {
                    (title) @if count > 0 { " (" (count) ")" }
                }
            }
        }
        div.columns {
            @if let Some(version) = version {
                aside { (usage(module, version, &format!("{host}/{namespace}"), &manual.inputs)) }
            }
            div { (body) }
        }
    };
    Ok(page(&request, Tab::Modules, &module.title(), content))
}

fn usage(module: &Module, version: &Version, registry: &str, inputs: &[Input]) -> Markup {
    html! {
        section.card {
            h2 { "Use it" }
            pre.usage {
                "module \"" (module.name) "\" {\n"
                "  source  = \"" (registry) "/" (module.title()) "\"\n"
                "  version = \"" (version.number()) "\"\n"
                @for input in inputs.iter().filter(|it| it.required) { "  # " (input.name) " =\n" }
                "}"
            }
        }
        section.card {
            dl {
                @if let Some(package) = &version.package { dt { "Published" } dd { (relative(package.published_at)) } }
                dt { "By" } dd { (version.created_by.name) }
                @if let Some(source) = &module.source { dt { "Follows" } dd { "the tags of " (source.repository.identifier) } }
                @if let Some(commit) = &version.commit { dt { "Commit" } dd { code { (format!("{commit:.12}")) } } }
            }
        }
    }
}

fn inputs(inputs: &[Input]) -> Markup {
    let row = |input: &Input| {
        html! {
            tr {
                td.lead { strong { code { (input.name) } } small.value { (input.description) } }
                td.reason { code.value { (input.kind) } }
                td.reason.end {
                    @match &input.default {
                        _ if input.required => (badge(tone::WARN, "Required")),
                        Some(default) => code.value { (default) },
                        None => span.muted { "sensitive" },
                    }
                }
            }
        }
    };
    let rows = Vec::from_iter(inputs.iter().map(row));
    html! { div.manual { (table(&["Input", "Type", "Default"], &rows, "It has no input.")) } }
}

fn outputs(outputs: &[Output]) -> Markup {
    let row = |output: &Output| {
        html! { tr { td.lead { strong { code { (output.name) } } small.value { (output.description) } } td {} } }
    };
    table(&["Output", ""], &Vec::from_iter(outputs.iter().map(row)), "It has no output.")
}

fn versions(request: &PageRequest, entry: &Entry, users: &[(Workspace, String)]) -> Markup {
    let row = |version: &Version| {
        let count = users.iter().filter(|(_, number)| number == version.number()).count();
        html! {
            tr {
                td.lead {
                    @match (&version.package, &version.error) {
                        (Some(_), _) => a href=(link_to(&entry.module, &version.version, "")) { strong { (version.version) } },
                        (None, Some(error)) => { (version.version) " " (badge(tone::BAD, "Refused")) small { (sentence(error)) } }
                        (None, None) => { (version.version) " " (badge(tone::IDLE, "Not uploaded")) }
                    }
                }
                td data-label="Workspaces" { @if count > 0 { (count) } }
                td.end.muted { (relative(version.created_at)) }
            }
        }
    };
    let rows = Vec::from_iter(request.page_of(&entry.versions).iter().map(row));
    html! {
        (table(&["Version", "Workspaces", "Published"], &rows, "It has no version."))
        (pager(request, &path_of(&entry.module), entry.versions.len()))
    }
}

fn workspaces(request: &PageRequest, entry: &Entry, users: &[(Workspace, String)]) -> Markup {
    let row = |(workspace, number): &(Workspace, String)| {
        html! {
            tr {
                td.lead { a href=(workspace_path(workspace)) { strong { (workspace.name) } } }
                td.end {
                    @if entry.published_version(number).is_err() {
                        (badge(tone::BAD, "Deleted")) " " code { (number) }
                    } @else {
                        @if entry.latest().is_some_and(|it| it.number() == number) { (badge(tone::GOOD, "Latest")) " " }
                        a href=(link_to(&entry.module, number, "")) { code { (number) } }
                    }
                }
            }
        }
    };
    let rows = Vec::from_iter(request.page_of(users).iter().map(row));
    html! {
        (table(&["Workspace", "Version in its last apply"], &rows, "No workspace that you may read has applied it."))
        (pager(request, &path_of(&entry.module), users.len()))
    }
}
