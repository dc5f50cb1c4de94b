//! A run's files, and how they differ from those that were last applied.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

use super::service::{Files, Text};
use crate::server::authz::note_disclosure;
use crate::server::base::{Failure, Result};
use crate::server::features::runs;
use crate::server::http::Route;
use crate::server::http::page::layout::{Tab, page};
use crate::server::http::page::parts::{self, pager};
use crate::server::http::page::request::{PageRequest, query_string};
use crate::server::model::{Run, Status, run_path, workspace_path};

const CONTEXT_LINES: usize = 3;
/// After this a difference is still right, but may be longer than it has to be.
const DIFF_TIME: Duration = Duration::from_millis(50);
/// The files that come after so much of a page are only linked.
const MAX_PAGE_BYTES: usize = 1 << 20;

pub fn routes() -> Vec<Route> {
    vec![Route::page("/app/{org}/{name}/runs/{run}/files", show)]
}

/// Each path with what became of it. Those that are the same come last.
fn compare<'a>(old: Option<&'a Files>, new: &'a Files) -> Vec<(&'a str, &'static str)> {
    let paths = BTreeSet::from_iter(old.into_iter().chain([new]).flat_map(|it| it.digests.keys()));
    let fate = |path| match (old.and_then(|old| old.digests.get(path)), new.digests.get(path)) {
        (None, _) => "added",
        (_, None) => "removed",
        (old, new) if old == new => "same",
        _ => "changed",
    };
    let mut all = Vec::from_iter(paths.into_iter().map(|path| (path.as_str(), fate(path))));
    all.sort_by_key(|(_, fate)| *fate == "same");
    all
}

fn was_partial(run: &Run) -> bool {
    let is_whole = run.options.target_addrs.is_empty() && run.options.exclude_addrs.is_empty();
    !is_whole || !matches!(run.life.status, Status::Applied | Status::PlannedAndFinished)
}

async fn show(request: PageRequest) -> Result<Response> {
    let workspace = request.workspace().await?;
    let (context, principal) = (&request.context, request.principal()?);
    let run = runs::service::get_run(context, &request.parameter("run")?).await?;
    if run.workspace != workspace.id {
        return Err(Failure::not_found("run"));
    }
    let new = Files::of(context, principal, &workspace, &run.configuration).await?;
    let new = new.ok_or_else(|| Failure::invalid("this run's upload is past its retention"))?;
    let baseline = workspace.drift.baseline.as_ref();
    let old = match baseline {
        Some(baseline) => {
            Files::of(context, principal, &workspace, &baseline.configuration).await?
        }
        None => None,
    };
    let is_partial = match baseline {
        Some(baseline) => was_partial(&runs::service::get_run(context, &baseline.run).await?),
        None => false,
    };
    note_disclosure(
        context,
        principal,
        "configuration-version.read",
        &run.configuration,
        &workspace,
    )
    .await;

    let (mut all, only) = (compare(old.as_ref(), &new), request.text_area("file"));
    all.retain(|(path, _)| only.is_empty() || *path == only);
    let shown = request.page_of(&all);
    let is_read = |(_, fate): &&(&str, &str)| *fate != "same" || !only.is_empty();
    let paths =
        BTreeSet::from_iter(shown.iter().filter(is_read).map(|(path, _)| (*path).to_owned()));
    let new_texts = new.texts(context, &workspace, paths.clone()).await?;
    let old_texts = match &old {
        Some(old) => old.texts(context, &workspace, paths.clone()).await?,
        None => BTreeMap::new(),
    };

    let (of_run, mut room) = (run_path(&workspace, &run.id), MAX_PAGE_BYTES);
    let here = format!("{of_run}/files");
    let mut item = |(path, fate): &(&str, &str)| {
        let body = (room > 0 && paths.contains(*path))
            .then(|| difference(old_texts.get(*path), new_texts.get(*path), !only.is_empty()));
        room = room.saturating_sub(body.as_ref().map_or(0, |body| body.0.len()));
        html! {
            details.change open[body.is_some()] {
                summary { span class={ "action " (fate) } { (fate) } code { (visible(path)) } }
                @if let Some(body) = body { (body) }
                @if only.is_empty() && !matches!(new_texts.get(*path), Some(Text::Withheld(_))) {
                    p.more { a href={ (here) "?" (query_string(&[("file", path)])) } { "Show the whole file" } }
                }
            }
        }
    };
    let content = html! {
        nav.trail {
            a href="app" { "Workspaces" }
            a href=(workspace_path(&workspace)) { (workspace.name) }
            a href=(of_run) { (parts::title(&run)) }
            @if !only.is_empty() { a href=(here) { "Files" } }
        }
        header.heading {
            div {
                h1 { "Files " span.count { (all.len()) } }
                p.muted {
                    @match baseline.filter(|_| old.is_some()) {
                        Some(baseline) if baseline.configuration == run.configuration => "This is the configuration that was last applied.",
                        Some(baseline) => {
                            "Compared with the configuration that was last applied, by "
                            a href=(run_path(&workspace, &baseline.run)) { code { (baseline.run) } } "."
                        }
                        None => "No applied configuration is there to compare with.",
                    }
                }
            }
        }
        @if is_partial {
            p.notice.warn { "That apply has not finished, or left resources out. So a file that is the same may never have been applied." }
        }
        section.card #file-list {
            @for file in shown { (item(file)) }
            @if shown.is_empty() { p.empty { "There is no such file." } }
        }
        (pager(&request, &here, all.len()))
    };
    Ok(page(&request, Tab::Workspaces, &format!("Files · {}", workspace.name), content))
}

fn difference(old: Option<&Text>, new: Option<&Text>, is_whole: bool) -> Markup {
    let (old, new) = match (old, new) {
        (_, Some(Text::Withheld(reason))) | (Some(Text::Withheld(reason)), None) => {
            return html! { p.empty { (reason) } };
        }
        (Some(Text::Shown(old)), Some(Text::Shown(new))) => (old.as_str(), new.as_str()),
        (_, Some(Text::Shown(new))) => ("", new.as_str()),
        (Some(Text::Shown(old)), None) => (old.as_str(), ""),
        (None, None) => ("", ""),
    };
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
    let groups = if is_whole { vec![diff.ops().to_vec()] } else { diff.grouped_ops(CONTEXT_LINES) };
    html! {
        @if groups.is_empty() { p.empty { "It is empty, or differs only in what is masked." } }
        @for group in &groups {
            pre {
                @for change in group.iter().flat_map(|operation| diff.iter_changes(operation)) {
                    @let line = visible(change.value().trim_end_matches(['\r', '\n']));
                    @match change.tag() {
                        ChangeTag::Equal => { "  " (line) "\n" }
                        ChangeTag::Delete => del.removed { "- " (line) },
                        ChangeTag::Insert => ins.added { "+ " (line) },
                    }
                }
            }
        }
    }
}

/// Spells out the characters with which code could look like something that it is not.
fn visible(text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.to_string() })
        .collect()
}
