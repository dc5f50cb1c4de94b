//! Where a run comes from: who asked for it, with which code and which variables.

use maud::{Markup, html};

use crate::protocol::Phase;
use crate::server::authz::{Action, Principal, may};
use crate::server::http::page::parts::{badge, tone};
use crate::server::model::{Run, Workspace, run_path};

const SHORT_HASH: usize = 12;

pub fn card(principal: &Principal, run: &Run, workspace: &Workspace) -> Markup {
    let names = |overrules: bool| {
        Vec::from_iter(
            run.own_variables.iter().filter(|(_, it)| **it == overrules).map(|(name, _)| name),
        )
    };
    html! {
        section.card #origin {
            h2 { "Request" }
            dl {
                dt { "Asked by" } dd { (run.created_by.name) }
                @if let Some(revision) = &run.revision {
                    dt { "Commit" }
                    dd {
                        code title=(revision.commit) { (format!("{:.SHORT_HASH$}", revision.commit)) }
                        small { (revision.repository) @if revision.position.is_some() { " on " } @else { ", as if merged into " } (revision.branch) }
                    }
                    @if let Some(pull) = &revision.pull_request {
                        dt { "Pull request" } dd { a href=[&pull.url] { "#" (pull.number) } }
                    }
                } @else if let Some(commit) = &run.commit {
                    dt { "Commit" }
                    dd {
                        code title=(commit) { (String::from_iter(commit.chars().take_while(|c| *c != '-').take(SHORT_HASH))) }
                        @if commit.ends_with("-dirty") { " " (badge(tone::WARN, "Edited since")) }
                        small { "as the asker says" }
                    }
                }
                @for (label, names) in [("Overrides", names(true)), ("Also sets", names(false))] {
                    @if !names.is_empty() {
                        dt { (label) }
                        dd { @for name in names { code.tag { (name) } " " } }
                    }
                }
                dt { "Code" }
                dd {
                    @if may(principal, Action::ReadConfiguration, workspace) {
                        a #files href={ (run_path(workspace, &run.id)) "/files" } { "Files, and what has changed" }
                    } @else {
                        span.muted { "needs the right to plan" }
                    }
                }
            }
        }
    }
}

/// How the plan of a merge compares with the one that its pull request showed.
pub fn review(run: &Run, workspace: &Workspace) -> Markup {
    let review = run.review.as_ref().filter(|_| run.life.phase == Phase::Apply);
    html! {
        @if let Some(review) = review {
            section.card.findings #review {
                p {
                    (review) " "
                    @if let Some(reviewed) = review.reviewed() {
                        a href=(run_path(workspace, reviewed)) { "See the reviewed plan." }
                    }
                }
                @if !review.differences().is_empty() {
                    ul { @for line in review.differences() { li { code { (line) } } } }
                }
            }
        }
    }
}
