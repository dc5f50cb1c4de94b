//! Replays a journal onto a state. This is a pure function.
//!
//! Each address that the plan touches is built again from three sources. An object that the engine
//! itself has written during the apply comes first, then the journal's, then the plan's prior one.
//! So it does not matter whether the state or the journal is the newer.

use std::collections::{HashMap, HashSet};

use super::address::Address;
use super::contents::{Contents, Planned};
use super::matching::{Matched, Stage, Task, match_answers};
use super::new_object::{is_spoiled, new_object};
use super::object::Object;
use super::record::{Action, Change};
use super::report::{Operation, Placed, Unplaced};
use super::state_file::{Entry, StateFile};
use super::unplaced::{Known, list_unplaced, shown_id};
use crate::problem::Result;

#[derive(Default)]
pub struct Replay {
    /// The recovered state. `None` if the given state already holds all that can be placed.
    pub state: Option<Vec<u8>>,
    /// How the recovered state differs from the given one.
    pub placed: Vec<Placed>,
    pub unplaced: Vec<Unplaced>,
}

/// `journal` may be cut anywhere. `state` is the newest whole state: the one that the apply began
/// with, or one that it wrote. It is `None` if there is neither. The result gets `serial`.
pub fn replay(journal: &[u8], state: Option<&[u8]>, serial: u64) -> Result<Replay> {
    let Some(contents) = Contents::read(journal)? else { return Ok(Replay::default()) };
    let mut state = StateFile::of(state, &contents.header)?;
    let mut held = state.take(|address| contents.outline.contains_key(address));
    let matched = match_answers(&contents);

    let mut builder = Builder::new(&contents, &matched);
    let mut entries = Vec::new();
    for (address, planned) in &contents.outline {
        let held = held.remove(address).unwrap_or_default();
        builder.has_leftovers |= planned.priors.is_empty() && held.iter().any(|it| planned.had(it));
        let Some(change) = planned.changes.first() else { continue };
        let objects = builder.objects_at(&Place { address, planned, held });
        entries.push(Entry { address, provider: &change.provider, objects });
    }

    // OpenTofu's checkpoints keep an object at its old address too, once it has changed at the new.
    let is_half_moved = builder.has_leftovers && builder.has_moved_object;
    let differs = !builder.placed.is_empty() || is_half_moved;
    Ok(Replay {
        state: differs.then(|| state.write(entries, &contents.header, serial)).transpose()?,
        unplaced: list_unplaced(&matched, &builder.known),
        placed: builder.placed,
    })
}

/// One address, with the objects that the given state holds there.
struct Place<'a> {
    address: &'a Address,
    planned: &'a Planned,
    held: Vec<Object>,
}

impl Place<'_> {
    /// The current object, if the engine wrote it during the apply.
    fn written(&self) -> Option<&Object> {
        self.held.iter().find(|it| it.deposed().is_empty() && !self.planned.had(it))
    }

    /// The given state's copy of the object that `change` starts from.
    fn held_prior(&self, change: &Change) -> Option<&Object> {
        let is_planned_key = |key: &str| self.planned.priors.iter().any(|it| it.deposed() == key);
        self.held.iter().find(|object| match (&*change.deposed, &*object.deposed()) {
            // A deletion that fails may change the object.
            ("", "") => change.after.is_empty() || self.planned.had(object),
            ("", key) => !is_planned_key(key),
            (wanted, key) => wanted == key,
        })
    }
}

struct Builder<'a> {
    contents: &'a Contents,
    tasks: &'a [Task<'a>],
    /// The position of each task, by address, deposed key and operation.
    positions: HashMap<(&'a Address, &'a str, Operation), usize>,
    placed: Vec<Placed>,
    known: Known,
    /// Whether the given state has an object where the plan found none.
    has_leftovers: bool,
    /// Whether the engine has written an object that the plan moves.
    has_moved_object: bool,
}

impl<'a> Builder<'a> {
    fn new(contents: &'a Contents, Matched { tasks, .. }: &'a Matched<'a>) -> Self {
        let key = |task: &Task<'a>| (task.address, &*task.change.deposed, task.operation);
        Self {
            contents,
            tasks,
            positions: tasks.iter().enumerate().map(|(at, task)| (key(task), at)).collect(),
            placed: Vec::new(),
            known: Known::default(),
            has_leftovers: false,
            has_moved_object: false,
        }
    }

    fn objects_at(&mut self, place: &Place<'a>) -> Vec<Object> {
        let Planned { changes, priors, .. } = place.planned;
        let changed: HashSet<_> = changes.iter().map(|change| change.deposed.clone()).collect();
        let mut objects: Vec<_> =
            priors.iter().filter(|prior| !changed.contains(&prior.deposed())).cloned().collect();
        for change in changes {
            let prior = priors.iter().find(|prior| prior.deposed() == change.deposed);
            let is_gone = self.is_gone(place, change);
            let new = self.successor(place, change, prior);
            let mut old = prior.filter(|_| !is_gone).cloned();
            if let Some(object) = old.as_mut().filter(|_| new.is_some()) {
                if change.action() == Action::CreateThenDelete {
                    object.set("deposed", Some(deposed_key(object, priors)));
                } else {
                    old = None;
                }
            }
            objects.extend(new.into_iter().chain(old));
        }
        objects
    }

    fn task(&self, place: &Place<'a>, change: &'a Change, operation: Operation) -> Option<usize> {
        self.positions.get(&(place.address, &*change.deposed, operation)).copied()
    }

    /// Whether the object that `change` starts from was deleted or forgotten.
    fn is_gone(&mut self, place: &Place<'a>, change: &'a Change) -> bool {
        if matches!(change.action(), Action::Keep | Action::Create | Action::Update) {
            return false;
        }
        // An object that the plan moves or imports may never have been at its address.
        let is_absent = !place.planned.receives(change) && place.held_prior(change).is_none();
        let Some(position) = self.task(place, change, Operation::Delete) else { return is_absent };
        let task = &self.tasks[position];
        let is_deleted =
            task.stage == Stage::Complete || task.answer.is_some_and(|answer| !answer.failed);
        if is_deleted && !is_absent {
            self.report(task, task.before.id(), false);
        }
        if is_deleted || is_absent {
            self.known.settle(position, None);
        }
        is_deleted || is_absent
    }

    /// The object that `change` has created or updated, if it came so far.
    fn successor(
        &mut self,
        place: &Place<'a>,
        change: &'a Change,
        prior: Option<&Object>,
    ) -> Option<Object> {
        let position = (self.task(place, change, Operation::Create))
            .or_else(|| self.task(place, change, Operation::Update))?;
        let task = &self.tasks[position];
        let written = place.written();
        self.has_moved_object |= written.is_some() && change.arrives;
        let mut object = written.cloned().or_else(|| new_object(task, prior, self.contents))?;
        let must_taint = is_spoiled(task, self.contents) && !object.is_tainted();
        if must_taint {
            object.set("status", Some("tainted"));
        }
        let attributes = object.attributes();
        if written.is_none() || must_taint {
            self.report(task, attributes["id"].as_str(), object.is_tainted());
        }
        self.known.settle(position, Some(attributes));
        Some(object)
    }

    fn report(&mut self, task: &Task, id: Option<&str>, tainted: bool) {
        // An id that only the plan has may hold a secret that the log would have masked.
        let id = if task.answer.is_some() { id } else { task.id };
        self.placed.push(Placed {
            address: task.change.address.clone(),
            operation: task.operation,
            id: shown_id(id, task.answer, [task]),
            tainted,
        });
    }
}

/// A key of the usual eight hex digits, which no other object at the address has.
fn deposed_key(object: &Object, others: &[Object]) -> String {
    let start = object.fingerprint().first_chunk().copied().map_or(0, u32::from_be_bytes);
    let mut keys = (0..).map(|step| format!("{:08x}", start.wrapping_add(step)));
    keys.find(|key| others.iter().all(|other| other.deposed() != *key)).unwrap_or_default()
}
