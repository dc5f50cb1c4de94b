//! Where a run comes from: who asked for it, with which code and which variables.

use maud::{Markup, html};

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
                @if let Some(commit) = &run.commit {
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
