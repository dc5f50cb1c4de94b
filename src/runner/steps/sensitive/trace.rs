//! Follows a variable's value through a configuration by names alone, to learn whether declaring it
//! sensitive would leave the plan the same. In doubt, the answer is no.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::modules::Modules;
use super::uses::{Effect, Item, Use, Uses};
use crate::hcl::Reference;

const MAX_SOURCE_BYTES: usize = 8 << 20;
const MAX_COMPARISONS: usize = 50_000_000;
const MAX_CALL_DEPTH: usize = 32;
const TOO_LARGE: &str = "the configuration is too large to follow it through";

/// The error is the reason why the variable cannot be declared sensitive.
type Traced<T> = Result<T, String>;

/// What a module's caller sees of a sensitive argument.
#[derive(Clone, Default)]
pub struct Exposure {
    outputs: BTreeSet<String>,
    marks_a_resource: bool,
}

pub struct Tracer<'a> {
    modules: &'a Modules,
    /// What each module uses. The key is its directory, since a module may be called many times.
    uses: BTreeMap<&'a std::path::Path, Traced<Rc<Uses>>>,
    /// The results so far, by the module's key and the variable's name.
    exposures: BTreeMap<(String, String), Traced<Exposure>>,
    source_bytes: usize,
    comparisons: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(modules: &'a Modules) -> Self {
        let (uses, exposures) = Default::default();
        Self { modules, uses, exposures, source_bytes: 0, comparisons: 0 }
    }

    /// Follows `variable` of the module with this `key`.
    pub fn follow(&mut self, key: &str, variable: &str) -> Traced<Exposure> {
        let slot = (key.to_owned(), variable.to_owned());
        if let Some(known) = self.exposures.get(&slot) {
            return known.clone();
        }
        let exposure = self.follow_anew(key, variable);
        self.exposures.insert(slot, exposure.clone());
        exposure
    }

    fn follow_anew(&mut self, key: &str, variable: &str) -> Traced<Exposure> {
        let uses = self.uses_of(key)?;
        let (mut exposure, mut marked, mut updated) =
            (Exposure::default(), Pending::default(), Pending::default());
        marked.add(steps(&["var".to_owned(), variable.to_owned()]));
        while let Some(value) = marked.queue.pop() {
            for (address, item, used) in self.readers(&uses, &value)? {
                let member = |name: &str| {
                    let index = item.is_repeated.then_some(None);
                    steps(address).into_iter().chain(index).chain([Some(name.to_owned())]).collect()
                };
                let last = address.last().map_or("", String::as_str);
                let mut is_updated = false;
                match &used.effect {
                    Effect::Nothing => {}
                    Effect::Local => marked.add(steps(address)),
                    Effect::Attribute(name) => {
                        marked.add(member(name));
                        is_updated = item.is_managed;
                    }
                    Effect::Argument(name) => {
                        let inner = self.follow(format!("{key}.{last}").trim_matches('.'), name)?;
                        inner.outputs.iter().for_each(|output| marked.add(member(output)));
                        is_updated = inner.marks_a_resource;
                    }
                    Effect::Output if key.is_empty() && item.is_plain => {
                        return Err(format!(
                            "it reaches the output `{last}`, which is not sensitive"
                        ));
                    }
                    Effect::Output => drop(exposure.outputs.insert(last.to_owned())),
                    Effect::Refused(place) => {
                        return Err(format!("it reaches {place} in {}", named(key, address)));
                    }
                }
                if is_updated {
                    exposure.marks_a_resource = true;
                    updated.add(steps(address));
                }
            }
        }
        self.refuse_watchers(key, &uses, updated).map(|()| exposure)
    }

    /// Fails if anything reacts to an update of the `updated` resources. The engine plans an update
    /// for a resource whose value has become sensitive. That is harmless itself, but can replace
    /// another resource.
    fn refuse_watchers(&mut self, key: &str, uses: &Uses, mut updated: Pending) -> Traced<()> {
        while let Some(value) = updated.queue.pop() {
            for (address, _, used) in self.readers(uses, &value)? {
                if used.watches {
                    let watcher = named(key, address);
                    return Err(format!("{watcher} would react to a resource that gets it"));
                }
                updated.add(steps(address));
            }
        }
        Ok(())
    }

    fn readers<'u>(
        &mut self,
        uses: &'u Uses,
        value: &Reference,
    ) -> Traced<Vec<(&'u [String], &'u Item, &'u Use)>> {
        let mut readers = Vec::new();
        for (address, item) in &uses.0 {
            for used in &item.uses {
                self.comparisons += used.reads.len();
                if used.reads.iter().any(|read| overlap(read, value)) {
                    readers.push((address.as_slice(), item, used));
                }
            }
            self.comparisons += 1;
        }
        if self.comparisons > MAX_COMPARISONS { Err(TOO_LARGE.to_owned()) } else { Ok(readers) }
    }

    fn uses_of(&mut self, key: &str) -> Traced<Rc<Uses>> {
        let modules = self.modules;
        let directory = modules.directories.get(key);
        let directory = directory.filter(|_| key.split('.').count() <= MAX_CALL_DEPTH);
        let directory = directory.ok_or_else(|| format!("the module `{key}` cannot be read"))?;
        let source_bytes = &mut self.source_bytes;
        let read = || {
            let mut uses = Uses::default();
            for (name, text) in modules.files(directory) {
                *source_bytes += text.as_ref().map_or(0, String::len);
                if *source_bytes > MAX_SOURCE_BYTES {
                    return Err(TOO_LARGE.to_owned());
                }
                if !text.is_some_and(|text| uses.add_file(&name, &text)) {
                    return Err(format!("`{}` is not understood", directory.join(name).display()));
                }
            }
            Ok(Rc::new(uses))
        };
        self.uses.entry(directory).or_insert_with(read).clone()
    }
}

/// A queue of values whose uses are yet to be examined. Each value is queued once.
#[derive(Default)]
struct Pending {
    queue: Vec<Reference>,
    seen: BTreeSet<Reference>,
}

impl Pending {
    fn add(&mut self, value: Reference) {
        if self.seen.insert(value.clone()) {
            self.queue.push(value);
        }
    }
}

fn steps(address: &[String]) -> Reference {
    address.iter().cloned().map(Some).collect()
}

/// Whether one reference may name the same value as the other, or a part of it.
fn overlap(a: &Reference, b: &Reference) -> bool {
    a.iter().zip(b).all(|(a, b)| a.is_none() || b.is_none() || a == b)
}

fn named(key: &str, address: &[String]) -> String {
    let calls = key.split_terminator('.').map(|call| format!("module.{call}."));
    format!("`{}{}`", String::from_iter(calls), address.join("."))
}
