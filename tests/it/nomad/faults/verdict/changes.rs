//! Whether the state has what the providers did, and whether they did anything twice.
//!
//! A change is in the state or reported, and an apply repeats nothing that its state has. So only
//! what was reported can happen twice.

use super::{AFTERMATH_MS, Finding, PROMISE_MS};
use crate::nomad::faults::configuration::UPDATED;
use crate::nomad::faults::evidence::Evidence;
use crate::nomad::faults::fault::{Fault, Incident};
use crate::nomad::faults::ledger::{Action, Event, Mark};
use crate::nomad::faults::state::{Kind, Object, locate};

/// How an apply's agent died.
pub struct Kill {
    /// From when it did nothing more.
    pub time: u64,
    /// Whether the files on its node did not outlive it.
    files_lost: bool,
    overload: f64,
}

/// Something that the ledger proves, and whether the state agrees.
struct Change<'a> {
    event: &'a Event,
    kind: Kind,
    is_in_state: bool,
}

pub fn judge(run: &Evidence, incidents: &[Incident]) -> Vec<Finding> {
    let kill = kill_of(run, incidents);
    let changes = run.events.iter().flat_map(|event| changes_of(run, event));
    let findings = changes.map(|change| place(run, &change, kill.as_ref(), incidents));
    findings.chain(repeated(run).chain(damaged(run)).map(Err)).collect()
}

pub fn user(run: &Evidence) -> String {
    let size = if run.run.user.is_large { ", with a large state" } else { "" };
    format!("`{}`{size}", run.run.user.engine)
}

/// How the counts of the changes that the promise covers begin.
pub fn promised(engine: &str) -> String {
    format!("Changes finished 2 s before a kill, and recovered under `{engine}`")
}

pub fn kill_of(run: &Evidence, incidents: &[Incident]) -> Option<Kill> {
    let own = || incidents.iter().filter(|incident| incident.struck_apply_of(&run.run.id));
    let (time, kill) = own().filter_map(|it| Some((it.silenced?, it))).min_by_key(|it| it.0)?;
    let had_just_woken = |incident: &&Incident| {
        incident.fault == Fault::FreezeAgent && incident.overlaps(time - PROMISE_MS..time)
    };
    // A full disk sends the files to a spare directory, which goes with a container.
    let was_full =
        |it: &Incident| it.fault == Fault::FillAgentDisk && it.overlaps(run.run.created..time);
    Some(Kill {
        time: own().find(had_just_woken).map_or(time, |freeze| freeze.during.start),
        files_lost: own().any(|it| it.fault == Fault::LoseNode)
            || (run.in_a_container && incidents.iter().any(was_full)),
        overload: kill.overload,
    })
}

fn find<'a>(state: &'a [Object], kind: Kind, mark: &Mark) -> Option<&'a Object> {
    let mut found = state.iter().filter(|it| it.kind == kind && it.mark == *mark);
    found.clone().find(|it| it.is_sound()).or_else(|| found.next())
}

fn changes_of<'a>(run: &Evidence, event: &'a Event) -> Vec<Change<'a>> {
    let object = |kind| find(&run.after, kind, &event.mark);
    let change = |kind, is_in_state| Change { event, kind, is_in_state };
    let sound = |kind| change(kind, object(kind).is_some_and(Object::is_sound));
    let is_written = |it: &Event| it.action == Action::Written && it.mark == event.mark;
    match event.action {
        Action::Written => vec![sound(Kind::Random), sound(Kind::File)],
        // A tainted file is replaced by one of the same name.
        Action::Deleted if run.events.iter().any(is_written) => Vec::new(),
        Action::Deleted => vec![change(Kind::File, object(Kind::File).is_none())],
        Action::Begun => vec![change(Kind::Random, object(Kind::Random).is_some())],
        Action::Ended => vec![sound(Kind::Random)],
    }
}

fn place(run: &Evidence, change: &Change, kill: Option<&Kill>, incidents: &[Incident]) -> Finding {
    let Change { event, kind, is_in_state } = *change;
    let margin = kill.map_or(0, |kill| kill.time.saturating_sub(event.time));
    let is_promised = margin >= PROMISE_MS;
    let files_lost = kill.is_some_and(|kill| kill.files_lost);
    let is_here = |address: &str| locate(address) == (kind, event.mark.place.clone());
    let is_tainted = find(&run.after, kind, &event.mark).is_some_and(|it| it.tainted);
    let was_cut_off = |kill: &Kill| {
        let period = event.time.saturating_sub(AFTERMATH_MS)..kill.time;
        incidents.iter().any(|it| it.fault.cuts_off() && it.overlaps(period.clone()))
    };
    // The run's error names each planned creation. Only the log names one whose id the state has
    // already, and all these files have the same id.
    let log = anstream::adapter::strip_str(&run.apply_log).to_string();
    let mut logged = log.lines().filter_map(|line| line.split_once(": Creation complete"));
    let is_named = run.error.split([' ', '\n']).any(is_here)
        || (kind == Kind::File && logged.any(|(address, _)| is_here(address)))
        || (kind, event.mark.place.as_str()) == (Kind::Random, UPDATED);
    let what = match kill {
        _ if is_in_state && is_promised => {
            let from = if files_lost { ", without the node's files" } else { "" };
            return Ok(promised(run.run.user.engine) + from);
        }
        _ if is_in_state => "Other changes in the state",
        // An interrupt can strike between a provisioner's last word and its exit.
        _ if !is_promised && !run.applied && is_tainted => "Changes of the last 2 s: tainted",
        Some(_) if !is_promised && run.unplaced.iter().any(|it| is_here(it)) => {
            "Changes of the last 2 s: listed by recovery"
        }
        // The object stays in the state, which loses nothing: a refresh finds it gone.
        Some(_) if !is_promised && event.action == Action::Deleted => {
            "Deletions of the last 2 s: left to the next refresh"
        }
        // The files were lost, or the engine got further than the agent before both were stopped.
        Some(kill) if !is_promised && is_named && (files_lost || event.time >= kill.time) => {
            "Changes of the last 2 s: only known from the plan or the log"
        }
        Some(kill) if files_lost && was_cut_off(kill) && !is_lose_node(run, incidents) => {
            "Changes lost to an outage, a full disk and the kill of a container together"
        }
        Some(kill)
            if is_promised && files_lost && (margin as f64) < PROMISE_MS as f64 * kill.overload =>
        {
            "Changes lost with the node's files after more than 2 s, on an overloaded machine"
        }
        Some(_) => {
            return Err(format!(
                "{kind:?} is not in the state, {margin} ms before the kill: {event:?}"
            ));
        }
        None => return Err(format!("{kind:?} is not in the state, without any kill: {event:?}")),
    };
    Ok(what.into())
}

fn is_lose_node(run: &Evidence, incidents: &[Incident]) -> bool {
    incidents.iter().any(|it| it.fault == Fault::LoseNode && it.struck_apply_of(&run.run.id))
}

/// What this apply did although it had done it, or its state had it.
fn repeated(run: &Evidence) -> impl Iterator<Item = String> {
    let creations = run.events.iter().enumerate();
    let creations =
        creations.filter(|(_, it)| matches!(it.action, Action::Written | Action::Begun));
    creations.filter_map(|(index, event)| {
        let Mark { place, generation, .. } = &event.mark;
        let was_done = |it: &Event| it.action == event.action && it.mark.place == *place;
        let stood = |it: &Object| match it.kind {
            Kind::Random if it.mark.place == *place && event.action == Action::Begun => {
                it.mark.generation == *generation
            }
            Kind::Random if it.mark.place == *place => {
                (it.mark.generation == *generation || place == UPDATED)
                    && it.mark.value != event.mark.value
            }
            Kind::File => it.mark == event.mark,
            _ => false,
        };
        let is_repeated = run.events[..index].iter().any(was_done)
            || run.before.iter().any(|it| it.is_sound() && stood(it));
        is_repeated.then(|| format!("created twice: {event:?}"))
    })
}

/// What the state has dropped although nothing deleted it, or has at the wrong address.
fn damaged(run: &Evidence) -> impl Iterator<Item = String> {
    let is_dropped = move |old: &&Object| {
        let is_same = |new: &Object| {
            (new.kind, &new.address, &new.mark.value) == (old.kind, &old.address, &old.mark.value)
        };
        // A `random` object is deleted only after the file that names its value.
        let has_file =
            |file: &Mark| (&file.place, &file.value) == (&old.mark.place, &old.mark.value);
        let must_stay = match old.kind {
            Kind::File => run.untouched.contains(&old.mark),
            Kind::Random => run.untouched.iter().any(has_file),
            Kind::Ballast => true,
        };
        must_stay && run.ended && !run.after.iter().any(is_same)
    };
    let dropped = run.before.iter().filter(is_dropped);
    let misplaced = run.after.iter().filter(|it| locate(&it.address).1 != it.mark.place);
    let dropped = dropped.map(|object| format!("dropped from the state: {object:?}"));
    dropped.chain(misplaced.map(|object| format!("at the wrong address: {object:?}")))
}
