//! The network rules that bind a workspace's runs, for its settings page.

use maud::{Markup, html};

use crate::protocol::{NetworkMode, Phase};
use crate::server::base::{Context, Result};
use crate::server::features::network;
use crate::server::http::page::parts::{badge, tone};
use crate::server::model::Workspace;

pub async fn card(context: &Context, workspace: &Workspace) -> Result<Markup> {
    let levels = network::service::levels_of(context, workspace).await?;
    Ok(html! {
        section.card #network {
            h2 { "Network rules" }
            dl {
                @for (label, phase) in [("Plan", Phase::Plan), ("Apply", Phase::Apply)] {
                    dt { (label) }
                    dd {
                        @for level in levels.of(phase) {
                            @let mode = level.rules.mode;
                            p {
                                (badge(if mode == NetworkMode::Enforce { tone::GOOD } else { tone::WARN }, &mode.to_string()))
                                " " (level.of) " allows "
                                @for rule in &level.rules.allow { code.tag { (rule) } " " }
                                @if level.rules.allow.is_empty() { "nothing" }
                            }
                        }
                        @if levels.of(phase).is_empty() { "Open: run code reaches whatever its node does." }
                    }
                }
            }
            footer.muted {
                "A host must be allowed at every level that enforces. Change the rules with "
                code { "outrider network set " (workspace.as_flag()) } "."
            }
        }
    })
}
