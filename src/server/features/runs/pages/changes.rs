//! A plan's changes by resource. The list comes from the JSON plan, and each difference from the log,
//! which hides sensitive values where the JSON plan would not.

use std::collections::HashMap;

use maud::{Markup, PreEscaped, html};

use super::log::Reader;
use crate::logs::{announced, heading, opens_changes};
use crate::protocol::{ChangeList, Phase};
use crate::server::base::{Context, Result};
use crate::server::features::plans;
use crate::server::http::page::ansi::Painted;
use crate::server::http::page::parts::{badge, counts, tone};
use crate::server::model::{Run, Status};

const MAX_ENTRIES: usize = 1000;
const MAX_DIFF_BYTES: usize = 2 << 20;
/// Phrases of a plan that are not actions, each with the label that the page gives it.
const REMARKS: [(&str, &str); 3] = [
    (" will be read during apply", "read"),
    (" has changed", "drift"),
    (" has been deleted", "drift"),
];
const BEGINNINGS: [&str; 3] = [": Creating...", ": Modifying...", ": Destroying..."];
const ENDINGS: [&str; 3] =
    [": Creation complete after", ": Modifications complete after", ": Destruction complete after"];

struct Entry {
    action: String,
    address: String,
    /// The difference as HTML, or `None` if the page had no room for it.
    diff: Option<String>,
}

#[derive(Default)]
struct Outline {
    entries: Vec<Entry>,
    left_out: usize,
    diff_bytes: usize,
    in_changes: bool,
    in_entry: bool,
}

impl Outline {
    fn read(&mut self, line: Painted) {
        let text = line.text();
        let text = text.trim_end();
        let remark = |said| {
            REMARKS.iter().find_map(|(end, action)| Some((*action, str::strip_suffix(said, end)?)))
        };
        let heading = heading(text).and_then(|said| announced(said).or(remark(said)));
        if opens_changes(text) {
            // A plan that was started again says everything twice.
            if text.ends_with("actions:") {
                self.entries.retain(|entry| entry.action == "drift");
                self.left_out = 0;
            }
            (self.in_changes, self.in_entry) = (true, false);
        } else if text == "Changes to Outputs:" {
            self.begin("output", "Outputs");
        } else if let Some((action, address)) = heading.filter(|_| self.in_changes) {
            self.begin(action, address);
        } else if text.starts_with(|c| !" +-".contains(c)) {
            self.in_entry = false;
        } else if self.in_entry
            && let Some(entry) = self.entries.last_mut()
        {
            let html = line.markup().into_string();
            self.diff_bytes += html.len();
            let has_room = self.diff_bytes <= MAX_DIFF_BYTES;
            entry.diff = entry.diff.take().filter(|_| has_room).map(|diff| diff + &html);
        }
    }

    fn begin(&mut self, action: &'static str, address: &str) {
        self.in_entry = self.entries.len() < MAX_ENTRIES;
        if self.in_entry {
            self.entries.push(Entry {
                action: action.to_owned(),
                address: address.to_owned(),
                diff: Some(String::new()),
            });
        } else {
            self.left_out += 1;
        }
    }

    /// Replaces the entries that were parsed from the log with those of `list`, keeping their diffs.
    fn follow(&mut self, list: ChangeList) {
        let (mut entries, mut outputs, mut diffs) = (Vec::new(), Vec::new(), HashMap::new());
        for entry in std::mem::take(&mut self.entries) {
            match entry.action.as_str() {
                "drift" => entries.push(entry),
                "output" => outputs.push(entry),
                _ => drop(diffs.insert(entry.address, entry.diff)),
            }
        }
        let room = MAX_ENTRIES.saturating_sub(entries.len());
        self.left_out = list.left_out + list.changes.len().saturating_sub(room);
        entries.extend(list.changes.into_iter().take(room).map(|change| Entry {
            diff: diffs.remove(&change.address).unwrap_or(Some(String::new())),
            action: change.action,
            address: change.address,
        }));
        self.entries = entries.into_iter().chain(outputs).collect();
    }
}

/// How many operations on each of `entries` the apply began, and how many it finished.
async fn progress(reader: Reader, entries: &[Entry]) -> Result<HashMap<&str, [u32; 2]>> {
    let mut steps: HashMap<_, _> = entries.iter().map(|entry| (&*entry.address, [0, 0])).collect();
    let count = |line: Painted| {
        let text = line.text();
        for (index, marks) in [BEGINNINGS, ENDINGS].iter().enumerate() {
            let address = marks.iter().find_map(|mark| Some(text.split_once(mark)?.0));
            // The old half of a replacement that creates first is called `ADDRESS (deposed object KEY)`.
            let live = address.and_then(|address| address.rsplit_once(" (deposed object "));
            let known = [address, live.map(|(live, _)| live)]
                .into_iter()
                .flatten()
                .find(|it| steps.contains_key(it));
            if let Some(steps) = known.and_then(|address| steps.get_mut(address)) {
                steps[index] += 1;
            }
        }
    };
    reader.for_each_line(count).await?;
    Ok(steps)
}

fn outcome(action: &str, [begun, finished]: [u32; 2]) -> Option<Markup> {
    let needed = match action {
        "create" | "update" | "destroy" => 1,
        "replace" => 2,
        _ => return None,
    };
    Some(match begun {
        0 => badge(tone::IDLE, "Not begun"),
        _ if finished >= needed => badge(tone::GOOD, "Done"),
        _ => badge(tone::BAD, "Unfinished"),
    })
}

pub async fn card(context: &Context, run: &Run) -> Result<Markup> {
    let planned = run.progress.planned;
    if !planned.has_changes {
        return Ok(html! {});
    }
    let mut outline = Outline::default();
    Reader::new(context, &run.id, Phase::Plan).for_each_line(|line| outline.read(line)).await?;
    // An agent of an earlier release delivers no list.
    if let Ok(list) = plans::service::change_list(context, &run.id).await {
        outline.follow(list);
    }
    let steps = match (run.life.phase, run.life.status) {
        (Phase::Apply, Status::Errored | Status::Canceled) => {
            progress(Reader::new(context, &run.id, Phase::Apply), &outline.entries).await?
        }
        _ => HashMap::new(),
    };
    let outcome = |entry: &Entry| outcome(&entry.action, *steps.get(&*entry.address)?);
    Ok(html! {
        section.card #changes {
            h2 { "Changes" (counts(planned)) }
            @for entry in &outline.entries {
                details.change {
                    summary {
                        span class={ "action " (entry.action) } { (entry.action) }
                        code { (entry.address) }
                        @if let Some(outcome) = outcome(entry) { (outcome) }
                    }
                    @match &entry.diff {
                        Some(diff) if diff.is_empty() => p.empty { "The plan's log has the details." },
                        Some(diff) => pre { (PreEscaped(diff.trim_end())) },
                        None => p.empty { "There is no room for this here; the plan's log has it." },
                    }
                }
            }
            @if outline.left_out > 0 {
                p.empty { "The plan's log has " (outline.left_out) " more." }
            } @else if outline.entries.is_empty() {
                p.empty { "The plan's log does not list them." }
            }
        }
    })
}
