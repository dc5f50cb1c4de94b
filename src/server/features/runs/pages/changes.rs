//! A plan's changes by resource. The list comes from the JSON plan, and each difference from the log,
//! which hides sensitive values where the JSON plan would not.

use std::collections::HashMap;

use maud::{Markup, PreEscaped, html};

use super::log::Reader;
use crate::logs::{announced, heading, opens_changes};
use crate::protocol::Phase;
use crate::server::base::{Context, Result};
use crate::server::features::plans;
use crate::server::http::page::ansi::Painted;
use crate::server::http::page::parts::{badge, counts, pager, tone};
use crate::server::http::page::request::PageRequest;
use crate::server::model::{Run, Status};

const MAX_ENTRIES: usize = 100_000;
/// What one page has room for.
const MAX_DIFF_BYTES: usize = 512 << 10;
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
}

impl Entry {
    /// What cannot be undone comes first.
    fn rank(&self) -> usize {
        match self.action.as_str() {
            "destroy" => 0,
            "replace" => 1,
            "output" => 3,
            "drift" => 4,
            _ => 2,
        }
    }

    /// An address can have drifted and change too.
    fn key(&self) -> (bool, String) {
        (self.action == "drift", self.address.clone())
    }
}

/// What a line of a plan's log means for its changes.
enum Line {
    /// The list of actions begins. A plan that was started again has it twice.
    Actions,
    Heading(Entry),
    /// It belongs to the last heading.
    Detail(Painted),
}

async fn read_plan(context: &Context, run: &Run, mut take: impl FnMut(Line)) -> Result<()> {
    let (mut in_changes, mut in_entry) = (false, false);
    let read = |line: Painted| {
        let text = line.text();
        let text = text.trim_end();
        let remark = |said| {
            REMARKS.iter().find_map(|(end, action)| Some((*action, str::strip_suffix(said, end)?)))
        };
        let of_resource = heading(text).and_then(|said| announced(said).or(remark(said)));
        let of_outputs = (text == "Changes to Outputs:").then_some(("output", "Outputs"));
        if opens_changes(text) {
            if text.ends_with("actions:") {
                take(Line::Actions);
            }
            (in_changes, in_entry) = (true, false);
        } else if let Some((action, address)) = of_outputs.or(of_resource.filter(|_| in_changes)) {
            take(Line::Heading(Entry { action: action.to_owned(), address: address.to_owned() }));
            in_entry = true;
        } else if text.starts_with(|c| !" +-".contains(c)) {
            in_entry = false;
        } else if in_entry {
            take(Line::Detail(line));
        }
    };
    Reader::new(context, &run.id, Phase::Plan).for_each_line(read).await
}

/// All changes in the order in which they are shown, and how many more there are.
async fn list_entries(context: &Context, run: &Run) -> Result<(Vec<Entry>, usize)> {
    let (mut entries, mut left_out) = (Vec::<Entry>::new(), 0);
    let collect = |line| match line {
        Line::Actions => {
            entries.retain(|entry| entry.action == "drift");
            left_out = 0;
        }
        Line::Heading(entry) if entries.len() < MAX_ENTRIES => entries.push(entry),
        Line::Heading(_) => left_out += 1,
        Line::Detail(_) => {}
    };
    read_plan(context, run, collect).await?;
    // An agent of an earlier release delivers no list.
    if let Ok(list) = plans::service::change_list(context, &run.id).await {
        entries.retain(|entry| ["drift", "output"].contains(&entry.action.as_str()));
        entries.extend(
            list.changes.into_iter().map(|it| Entry { action: it.action, address: it.address }),
        );
        left_out = list.left_out;
    }
    entries.sort_by_key(Entry::rank);
    Ok((entries, left_out))
}

/// The difference of each of `entries` as HTML, or `None` if the page has no room for it.
async fn diffs_of(
    context: &Context,
    run: &Run,
    entries: &[Entry],
) -> Result<HashMap<(bool, String), Option<String>>> {
    let mut diffs: HashMap<_, _> =
        entries.iter().map(|it| (it.key(), Some(String::new()))).collect();
    let (mut current, mut room) = (None, MAX_DIFF_BYTES);
    let collect = |line| match line {
        Line::Actions => {}
        Line::Heading(entry) => {
            if let Some(diff) = diffs.get_mut(current.insert(entry.key())) {
                room += diff.replace(String::new()).map_or(0, |earlier| earlier.len());
            }
        }
        Line::Detail(line) => {
            let Some(diff) = current.as_ref().and_then(|key| diffs.get_mut(key)) else { return };
            let Some(text) = diff else { return };
            let html = line.markup().into_string();
            if html.len() <= room {
                room -= html.len();
                text.push_str(&html);
            } else {
                room += text.len();
                *diff = None;
            }
        }
    };
    read_plan(context, run, collect).await?;
    Ok(diffs)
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

/// `path` is that of the run's page.
pub async fn card(request: &PageRequest, run: &Run, path: &str) -> Result<Markup> {
    let (context, planned) = (&request.context, run.progress.planned);
    if !planned.has_changes {
        return Ok(html! {});
    }
    let (entries, left_out) = list_entries(context, run).await?;
    let shown = request.page_of(&entries);
    let diffs = diffs_of(context, run, shown).await?;
    let steps = match (run.life.phase, run.life.status) {
        (Phase::Apply, Status::Errored | Status::Canceled) => {
            progress(Reader::new(context, &run.id, Phase::Apply), shown).await?
        }
        _ => HashMap::new(),
    };
    let outcome = |entry: &Entry| outcome(&entry.action, *steps.get(&*entry.address)?);
    let is_open = |entry: &Entry| entry.rank() < 2 && run.life.is_parked();
    Ok(html! {
        section.card #changes {
            h2 { "Changes" (counts(planned)) }
            @for entry in shown {
                details.change open[is_open(entry)] {
                    summary {
                        span class={ "action " (entry.action) } { (entry.action) }
                        code { (entry.address) }
                        @if let Some(outcome) = outcome(entry) { (outcome) }
                    }
                    @match diffs.get(&entry.key()).and_then(Option::as_ref) {
                        Some(diff) if diff.is_empty() => p.empty { "The plan's log has the details." },
                        Some(diff) => pre { (PreEscaped(diff.trim_end())) },
                        None => p.empty { "There is no room for this here; the plan's log has it." },
                    }
                }
            }
            @if left_out > 0 {
                p.empty { "The plan's log has " (left_out) " more, which no page lists." }
            } @else if entries.is_empty() {
                p.empty { "The plan's log does not list them." }
            }
        }
        (pager(request, path, entries.len()))
    })
}
