//! Puts a report into words. The terminal and the page show the same sections.

use std::collections::HashSet;
use std::fmt;

use super::report::{Report, Source, UnusedState, WaitingRun};
use crate::journal::{Operation, Placed, Unplaced};

/// A sentence, and the items that it introduces.
pub(crate) struct Section {
    pub heading: String,
    pub items: Vec<String>,
}

impl Report {
    /// All that was found, except the warnings and the `import` blocks.
    pub fn sections(&self) -> Vec<Section> {
        let sentence = |heading| Some(Section { heading, items: Vec::new() });
        let (finished, begun) = self.unplaced.iter().partition::<Vec<_>, _>(|it| it.finished);
        let is_placed: HashSet<_> = self.placed.iter().map(|result| &result.address).collect();
        let [added, removed] = [&self.added, &self.removed]
            .map(|all| all.iter().filter(|address| !is_placed.contains(address)));
        let sections = [
            self.agent.as_ref().and_then(|agent| sentence(format!("Agent: {}.", agent.detail))),
            (self.source.as_ref())
                .and_then(|source| sentence(format!("Newest whole state: {}.", named(source)))),
            list("Placed from the journal", &self.placed, placed),
            list(
                "The proposal also has these, which the current state lacks",
                added,
                String::clone,
            ),
            list("The proposal lacks these, which the current state has", removed, String::clone),
            list("Finished, but not placed in the state", finished, unplaced),
            list("Only begun, so the outcome is unknown", begun, unplaced),
            list("States that are not used", &self.unused_states, unused),
            list("Waiting runs", &self.waiting_runs, waiting),
        ];
        sections.into_iter().flatten().collect()
    }

    /// What accepting would do, or what it has done.
    pub fn outcome(&self, keep_runs: bool) -> String {
        let tense = |future, past| if self.accepted { past } else { future };
        let mut steps = vec![match self.serial.filter(|_| self.changes_state) {
            Some(serial) => format!("{} serial {serial}", tense("stores", "stored")),
            None => format!("{} the state as it is", tense("leaves", "left")),
        }];
        if !self.waiting_runs.is_empty() {
            let verb =
                if keep_runs { tense("keeps", "kept") } else { tense("cancels", "canceled") };
            let count = self.waiting_runs.len();
            steps.push(format!("{verb} {count} waiting run{}", if count == 1 { "" } else { "s" }));
        }
        if self.unlocks {
            steps.push(format!("{} the workspace", tense("unlocks", "unlocked")));
        }
        steps.extend(self.backup.iter().map(|file| format!("kept the earlier state in `{file}`")));
        format!("{} {}.", tense("Accepting", "Recovered:"), steps.join(", "))
    }
}

/// The sections and the warnings, for a terminal.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Section { heading, items } in self.sections() {
            writeln!(f, "{}", printable(&heading))?;
            items.iter().try_for_each(|item| writeln!(f, "  {}", printable(item)))?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "Warning: {}.", printable(warning)))
    }
}

/// Escapes control characters, so that text from other users can neither steer the terminal nor
/// forge a row.
pub(crate) fn printable(text: &str) -> String {
    let shown =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(shown).collect()
}

fn list<T>(
    heading: &str,
    items: impl IntoIterator<Item = T>,
    describe: impl Fn(T) -> String,
) -> Option<Section> {
    let items: Vec<_> = items.into_iter().map(describe).collect();
    (!items.is_empty()).then(|| Section { heading: format!("{heading} ({}):", items.len()), items })
}

fn named(Source { id, serial, origin }: &Source) -> String {
    match id {
        Some(id) => format!("{id}, serial {serial}, {origin}"),
        None => format!("serial {serial}, {origin}"),
    }
}

fn with_id(text: String, id: Option<&String>) -> String {
    id.iter().fold(text, |text, id| format!("{text} [id={id}]"))
}

fn placed(result: &Placed) -> String {
    let verb = match result.operation {
        Operation::Create => "created",
        Operation::Update => "updated",
        Operation::Delete => "deleted",
    };
    let text = with_id(format!("{}: {verb}", result.address), result.id.as_ref());
    if result.tainted { format!("{text}, tainted: the next plan replaces it") } else { text }
}

fn unplaced(result: &Unplaced) -> String {
    const NAMED: usize = 5;
    let addresses = &result.addresses;
    let subject = match addresses.len() {
        0 => format!("some {}", result.resource_type),
        1..=NAMED => addresses.join(" or "),
        all => format!("{} or one of {} more", addresses[..NAMED].join(" or "), all - NAMED),
    };
    with_id(format!("{subject}: {}", result.operation), result.id.as_ref())
}

fn unused(unused: &UnusedState) -> String {
    format!("{}: {}", named(&unused.state), unused.reason)
}

fn waiting(WaitingRun { id, creator, message }: &WaitingRun) -> String {
    match message.trim() {
        "" => format!("{id}, by {creator}"),
        message => format!("{id}, by {creator}: {message}"),
    }
}
