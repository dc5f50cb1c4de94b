//! Lists the work that a replay could not put into the state.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::matching::{Matched, Stage, Task};
use super::record::Answer;
use super::report::{Operation, Unplaced};
use super::value::{Decoded, conflict};

/// What the `random` provider gives as the id of every password.
const NO_ID: &str = "none";

/// The tasks whose result the recovered state has, by position, with the new attributes if any.
#[derive(Default)]
pub struct Known(HashMap<usize, Option<Value>>);

impl Known {
    pub fn settle(&mut self, task: usize, attributes: Option<Value>) {
        self.0.insert(task, attributes);
    }

    /// Whether the result of `task` is known, and can be the object that an answer has.
    fn holds(&self, task: usize, object: &Decoded) -> bool {
        let fits = |attributes: &Value| !conflict(attributes, &object.value);
        self.0.get(&task).is_some_and(|attributes| attributes.as_ref().is_none_or(fits))
    }
}

pub fn list_unplaced(Matched { tasks, unmatched }: &Matched, known: &Known) -> Vec<Unplaced> {
    let mut unplaced = Vec::new();
    let (mut accounted, mut contested) = (HashSet::new(), HashSet::new());
    for (answer, fitting) in unmatched.iter().filter(|(answer, _)| !did_nothing(answer)) {
        let object = Decoded::of(answer.subject()).unwrap_or_default();
        // The engine may have written it to the state itself. One object stands for one answer.
        if fitting.iter().any(|&task| known.holds(task, &object) && accounted.insert(task)) {
            continue;
        }
        contested.extend(fitting.iter().copied());
        let candidates = fitting.iter().map(|&task| &tasks[task]);
        unplaced.push(Unplaced {
            resource_type: answer.resource_type.clone(),
            operation: answer.operation(),
            finished: true,
            addresses: candidates.clone().map(|task| task.change.address.clone()).collect(),
            id: shown_id(object.id(), Some(answer), candidates),
        });
    }
    for (position, task) in tasks.iter().enumerate() {
        let finished = task.stage > Stage::Begun || task.answer.is_some();
        // The engine calls no provider for an update that changes only what is sensitive.
        let is_in_name_only =
            task.operation == Operation::Update && task.change.before == task.change.after;
        if (task.stage == Stage::Planned && !finished)
            || known.0.contains_key(&position)
            || task.answer.is_some_and(did_nothing)
            || (finished && contested.contains(&position))
            || is_in_name_only
        {
            continue;
        }
        unplaced.push(Unplaced {
            resource_type: task.address.resource_type.clone(),
            operation: task.operation,
            finished,
            addresses: vec![task.change.address.clone()],
            id: shown_id(task.id, task.answer, [task]),
        });
    }
    unplaced
}

/// Whether a provider failed, and left the state with nothing to record.
fn did_nothing(answer: &Answer) -> bool {
    let has_object = || Decoded::of(&answer.new).is_some_and(|new| new.value.is_object());
    answer.failed && (answer.operation() == Operation::Delete || !has_object())
}

/// `id`, if it identifies something and is no secret for any of the tasks that it may belong to.
pub fn shown_id<'a>(
    id: Option<&str>,
    answer: Option<&Answer>,
    tasks: impl IntoIterator<Item = &'a Task<'a>>,
) -> Option<String> {
    let id_path = json!([{"type": "get_attr", "value": "id"}]);
    let is_sensitive = |task: &Task| {
        serde_json::from_str::<Vec<Value>>(&task.change.sensitive_paths)
            .is_ok_and(|paths| paths.contains(&id_path))
    };
    let is_secret =
        answer.is_some_and(|answer| answer.id_is_secret) || tasks.into_iter().any(is_sensitive);
    id.filter(|id| !is_secret && *id != NO_ID).map(str::to_owned)
}
