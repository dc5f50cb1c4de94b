//! A run's timeline, from its creation to its last agent's exit.

use jiff::Timestamp;
use maud::{Markup, html};

use crate::server::http::page::parts::{describe, time, tone};
use crate::server::model::{Run, Status, TimelineEntry, TimelineEvent};

pub fn card(run: &Run, entries: &[TimelineEntry], footer: Markup) -> Markup {
    html! {
        section.card #timeline {
            h2 { "Timeline" small { (run.created_at.strftime("%F")) ", UTC" } }
            ol {
                (item(run, run.created_at, tone::IDLE, html! { "Created by " (run.created_by.name) }, html! {}))
                @for (index, entry) in entries.iter().enumerate() {
                    @if let Some((tone, text, detail)) = describe_entry(run, entry, &entries[..index]) {
                        (item(run, entry.at, tone, text, detail))
                    }
                }
            }
            (footer)
        }
    }
}

fn item(run: &Run, at: Timestamp, tone: &str, text: Markup, detail: Markup) -> Markup {
    let day = |time: Timestamp| time.as_second().div_euclid(24 * 60 * 60);
    let format = if day(at) == day(run.created_at) { "%T" } else { "%b %-d, %T" };
    html! {
        li class=(tone) {
            span { (text) }
            (time(at, &at.strftime(format).to_string()))
            (detail)
        }
    }
}

fn describe_entry(
    run: &Run,
    entry: &TimelineEntry,
    earlier: &[TimelineEntry],
) -> Option<(&'static str, Markup, Markup)> {
    let before = earlier.last().map(|entry| &entry.what);
    let fact = |name: &str, value: &str| html! { small { (name) " " code { (value) } } };
    Some(match &entry.what {
        // These events get no line, since the event next to each already tells of it.
        TimelineEvent::Became { status: Status::Confirmed | Status::Discarded }
            if matches!(before, Some(TimelineEvent::Asked { .. })) =>
        {
            return None;
        }
        TimelineEvent::Claimed { .. } => return None,
        TimelineEvent::Became { status } => {
            let (tone, text) = describe(*status, run);
            let since = last_status(earlier);
            let was_working = |it: &&TimelineEntry| {
                matches!(
                    it.what,
                    TimelineEvent::Became { status: Status::Planning | Status::Applying }
                )
            };
            let detail = html! {
                @if let Some(TimelineEvent::Claimed { agent }) = before {
                    @match &agent.allocation {
                        Some(allocation) => (fact("Nomad allocation", allocation)),
                        None => (fact("Agent", &agent.name)),
                    }
                }
                @if let Some(start) = since.filter(was_working) {
                    small { "after " (duration(start.at, entry.at)) }
                }
            };
            (tone, html! { (text) }, detail)
        }
        TimelineEvent::Dispatched { child } => (
            tone::IDLE,
            html! { "Dispatched" },
            html! { small.child title=(child) { code { (child) } } },
        ),
        TimelineEvent::AgentLost => (tone::BAD, html! { "Agent lost" }, html! {}),
        TimelineEvent::AgentExited => (tone::IDLE, html! { "Agent exited" }, html! {}),
        TimelineEvent::Asked { action, by, comment } => {
            let verb = match action.as_str() {
                "apply" => "Confirmed",
                "approve" => "Approved",
                "override" => "Policies overridden",
                "discard" => "Discarded",
                "cancel" => "Cancel asked",
                "comment" => "Comment",
                "recover" => "Recovered",
                _ => "Force-cancel asked",
            };
            let comment = comment.as_ref().filter(|comment| !comment.is_empty());
            (
                tone::IDLE,
                html! { (verb) " by " (by) },
                html! { @if let Some(said) = comment { small { q { (said) } } } },
            )
        }
    })
}

fn last_status(entries: &[TimelineEntry]) -> Option<&TimelineEntry> {
    entries.iter().rfind(|entry| matches!(entry.what, TimelineEvent::Became { .. }))
}

fn duration(from: Timestamp, to: Timestamp) -> String {
    let elapsed = to.duration_since(from).abs();
    match elapsed.as_secs() {
        ..60 => format!("{:.1} s", elapsed.as_secs_f64()),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}
