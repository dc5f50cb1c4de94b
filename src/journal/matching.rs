//! Finds the address of each answer. A call to a provider has none.
//!
//! The agent gives the engine one answer of a type at a time, so the engine's next message about
//! that type names it. An answer that no message names is matched by its values. Either way, an
//! answer is matched only if nothing else fits.

use std::collections::HashMap;

use super::address::Address;
use super::contents::{Contents, Happened};
use super::record::{Answer, Change, Event, Progress};
use super::report::Operation;
use super::value::{Decoded, conflict};

/// The search for an answer's address ends at this many candidates.
const MAX_CANDIDATES: usize = 100;

/// One operation that the plan asks for, and how far it came.
pub struct Task<'a> {
    pub address: &'a Address,
    pub change: &'a Change,
    pub operation: Operation,
    pub before: Decoded,
    pub after: Decoded,
    pub stage: Stage,
    /// The id in the engine's last message.
    pub id: Option<&'a str>,
    pub answer: Option<&'a Answer>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Planned,
    Begun,
    Provisioning,
    Complete,
}

pub struct Matched<'a> {
    pub tasks: Vec<Task<'a>>,
    /// The answers without a task, each with the positions of the tasks that it fits.
    pub unmatched: Vec<(&'a Answer, Vec<usize>)>,
}

/// Operations that the engine's messages do not tell apart: one kind on one resource type.
type Group<'a> = (&'a str, Operation);

struct Call<'a> {
    answer: &'a Answer,
    prior: Decoded,
    planned: Decoded,
    id: Option<String>,
    is_matched: bool,
}

/// A group's answers that the engine was given, and that no message has named with certainty.
#[derive(Default)]
struct Outstanding {
    calls: Vec<usize>,
    /// How many messages have fitted several of them.
    unclear_messages: usize,
}

pub fn match_answers(contents: &Contents) -> Matched<'_> {
    let mut tasks = tasks_of(contents);
    let mut calls: Vec<_> = contents.answers.iter().map(Call::of).collect();
    match_by_messages(contents, &mut tasks, &mut calls);
    let unmatched = match_by_values(&mut tasks, &calls);
    Matched { tasks, unmatched }
}

fn tasks_of(contents: &Contents) -> Vec<Task<'_>> {
    let mut tasks = Vec::new();
    for (address, planned) in &contents.outline {
        for change in &planned.changes {
            tasks.extend(change.action().operations().iter().map(|&operation| Task {
                address,
                change,
                operation,
                before: Decoded::of(&change.before).unwrap_or_default(),
                after: Decoded::of(&change.after).unwrap_or_default(),
                stage: Stage::Planned,
                id: None,
                answer: None,
            }));
        }
    }
    tasks
}

fn match_by_messages<'a>(contents: &'a Contents, tasks: &mut [Task<'a>], calls: &mut [Call<'a>]) {
    let mut by_address = HashMap::<_, Vec<_>>::new();
    for (position, task) in tasks.iter().enumerate() {
        by_address.entry((&*task.change.address, task.operation)).or_default().push(position);
    }
    let mut outstanding = HashMap::<Group, Outstanding>::new();
    for event in &contents.events {
        let message = match event {
            Happened::Progress(message) => message,
            Happened::Released(number) => {
                // The engine prints no message for an answer with an error.
                if !calls[*number].answer.failed {
                    outstanding.entry(calls[*number].group()).or_default().calls.push(*number);
                }
                continue;
            }
        };
        let at_address = by_address.get(&(&*message.address, message.event().operation()));
        let Some(position) = at_address.and_then(|all| subject(message, all, tasks)) else {
            continue;
        };
        let task = &mut tasks[position];
        let is_named_already = task.stage > Stage::Begun;
        task.id = message.id.as_deref();
        task.stage = match message.event() {
            start if start.is_start() => Stage::Begun,
            Event::Provisioning => Stage::Provisioning,
            _ => Stage::Complete,
        };
        if task.stage > Stage::Begun && !is_named_already {
            outstanding.entry(task.group()).or_default().name(task, calls);
        }
    }
}

/// Which of the tasks at its address a message is about. There are several only if objects of
/// earlier replacements are deleted, and some engines leave their keys out of the last message.
fn subject(message: &Progress, at_address: &[usize], tasks: &[Task]) -> Option<usize> {
    let with_key = |key: &str| at_address.iter().find(|it| tasks[**it].change.deposed == key);
    if message.event().operation() != Operation::Delete {
        // The engine mislabels a deletion that overlaps other work at its address.
        return with_key(&message.deposed).copied();
    }
    if message.event().is_start() || !message.deposed.is_empty() {
        // A replacement deposes the current object under a key that the plan does not have.
        return with_key(&message.deposed).or_else(|| with_key("")).copied();
    }
    only(at_address.iter().copied().filter(|it| tasks[*it].stage == Stage::Begun))
}

impl Outstanding {
    /// Takes note that the engine has had its answer for `task`.
    fn name<'a>(&mut self, task: &mut Task<'a>, calls: &mut [Call<'a>]) {
        let fitting: Vec<_> = self.calls.iter().filter(|it| calls[**it].fits(task)).collect();
        match fitting[..] {
            [] => {}
            [&number] => {
                task.answer = Some(calls[number].answer);
                calls[number].is_matched = true;
                self.calls.retain(|other| *other != number);
            }
            _ => self.unclear_messages += 1,
        }
        // Once each has had its message, they no longer compete with later answers.
        if self.unclear_messages >= self.calls.len() {
            *self = Self::default();
        }
    }
}

fn match_by_values<'a>(
    tasks: &mut [Task<'a>],
    calls: &[Call<'a>],
) -> Vec<(&'a Answer, Vec<usize>)> {
    let mut free = HashMap::<Group, Vec<_>>::new();
    for (position, task) in tasks.iter().enumerate().filter(|(_, task)| task.answer.is_none()) {
        free.entry(task.group()).or_default().push(position);
    }
    let mut unmatched = Vec::new();
    let mut claims = vec![0; tasks.len()];
    for call in calls.iter().filter(|call| !call.is_matched) {
        let in_group = free.get(&call.group()).into_iter().flatten().copied();
        let fitting: Vec<_> =
            in_group.filter(|it| call.fits(&tasks[*it])).take(MAX_CANDIDATES).collect();
        if let [position] = fitting[..] {
            claims[position] += 1;
        }
        unmatched.push((call.answer, fitting));
    }
    unmatched.retain(|(answer, fitting)| match fitting[..] {
        [position] if claims[position] == 1 => {
            tasks[position].answer = Some(answer);
            false
        }
        _ => true,
    });
    unmatched
}

impl<'a> Call<'a> {
    fn of(answer: &'a Answer) -> Self {
        Self {
            answer,
            prior: Decoded::of(&answer.prior).unwrap_or_default(),
            planned: Decoded::of(&answer.planned).unwrap_or_default(),
            id: Decoded::of(answer.subject()).and_then(|it| it.id().map(str::to_owned)),
            is_matched: false,
        }
    }

    fn group(&self) -> Group<'a> {
        (&self.answer.resource_type, self.answer.operation())
    }

    /// Whether this can be the call for `task`, which is in its group. The engine makes sure that
    /// a call keeps every value that the plan knew.
    fn fits(&self, task: &Task) -> bool {
        let has_other_id =
            task.stage == Stage::Complete && task.id.is_some() && task.id != self.id.as_deref();
        let ended_well = self.answer.failed && task.stage > Stage::Begun;
        !(has_other_id
            || ended_well
            || conflict(&self.prior.value, &task.before.value)
            || conflict(&self.planned.value, &task.after.value))
    }
}

impl<'a> Task<'a> {
    fn group(&self) -> Group<'a> {
        (&self.address.resource_type, self.operation)
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
