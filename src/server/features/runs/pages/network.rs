//! What a run has reached, and what it was refused.

use maud::{Markup, html};

use crate::protocol::{ContactResult, NetworkReport, Phase};
use crate::server::http::page::parts::{badge, tone};
use crate::server::model::Run;

pub fn cards(run: &Run) -> Markup {
    html! {
        @for phase in [Phase::Plan, Phase::Apply] {
            @if let Some(report) = run.progress.network.of(phase) { (card(phase, report)) }
        }
    }
}

fn card(phase: Phase, report: &NetworkReport) -> Markup {
    html! {
        section.card.contacts #{ (phase) "-network" } {
            h2 { "Network of the " (phase) " " span.tag { (report.mode) } }
            @if report.contacts.is_empty() {
                p.empty { "Nothing was contacted." }
            } @else {
                table { tbody { @for contact in &report.contacts {
                    @let shade = match (contact.result, &contact.reason) {
                        (ContactResult::Refused, _) => tone::BAD,
                        (ContactResult::Reached, None) => tone::GOOD,
                        _ => tone::WARN,
                    };
                    tr {
                        td { (badge(shade, &contact.result.to_string())) }
                        td.wide { code { (contact.host) } @if let Some(reason) = &contact.reason { small { (reason) } } }
                        td.end { (contact.count) "×" }
                    }
                } } }
            }
            @if report.omitted > 0 { footer.muted { (report.omitted) " more attempts are not listed." } }
            @if !report.sufficient.is_empty() {
                footer { "These rules would have sufficed: " code { (report.sufficient_flags()) } }
            }
        }
    }
}
