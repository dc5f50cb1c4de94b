//! Picks objects out of a state as it streams by, whatever the order of its members.
//!
//! That takes two passes, since an object may come before the name of its resource.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::journal::Address;
use crate::json_plan::{Choice, walk};
use crate::problem::{Problem, Result};
use crate::runner::state::MAX_STATE_BYTES;

/// The addresses of some objects, by their position among all objects of the state.
pub struct Chosen(BTreeMap<usize, Address>);

#[derive(Default)]
struct Resource {
    block: Address,
    is_managed: bool,
    keys: Vec<Value>,
}

/// Asks `is_wanted` about the address of each managed object.
pub fn choose(state: impl Read, mut is_wanted: impl FnMut(&Address) -> bool) -> Result<Chosen> {
    let (mut chosen, mut position) = (BTreeMap::new(), 0);
    let finish = RefCell::new(|Resource { block, is_managed, keys }| {
        for address in keys.iter().map(|key| block.with_key(key)) {
            if is_managed && is_wanted(&address) {
                chosen.insert(position, address);
            }
            position += 1;
        }
    });
    let resource = RefCell::new(Resource::default());
    let choice = |path: &[&str]| {
        match path {
            ["resources"] | ["resources", "", "instances"] => {}
            ["resources", ""] => finish.borrow_mut()(resource.take()),
            ["resources", "", "instances", ""] => resource.borrow_mut().keys.push(Value::Null),
            ["resources", "", "module" | "mode" | "type" | "name"]
            | ["resources", "", "instances", "", "index_key"] => return Choice::Take,
            _ => return Choice::Skip,
        }
        Choice::Enter
    };
    walk(BufReader::new(state.take(MAX_STATE_BYTES)), choice, |path, value| {
        let resource = &mut *resource.borrow_mut();
        match (path, resource.keys.last_mut()) {
            ([.., "module"], _) => resource.block.module = parse(value)?,
            ([.., "mode"], _) => resource.is_managed = parse::<String>(value)? == "managed",
            ([.., "type"], _) => resource.block.resource_type = parse(value)?,
            ([.., "name"], _) => resource.block.name = parse(value)?,
            (_, Some(key)) => *key = parse(value)?,
            (_, None) => {}
        }
        Ok(())
    })?;
    finish.into_inner()(resource.take());
    Ok(Chosen(chosen))
}

impl Chosen {
    /// Calls `take` for each chosen object of the same state, with one at a time in memory.
    pub fn read(
        self,
        state: impl Read,
        mut take: impl FnMut(Address, &RawValue) -> Result<()>,
    ) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (position, mut addresses) = (Cell::new(0), self.0.values().cloned());
        let choice = |path: &[&str]| match path {
            ["resources"] | ["resources", ""] | ["resources", "", "instances"] => Choice::Enter,
            ["resources", "", "instances", ""]
                if self.0.contains_key(&position.replace(position.get() + 1)) =>
            {
                Choice::Take
            }
            _ => Choice::Skip,
        };
        walk(BufReader::new(state.take(MAX_STATE_BYTES)), choice, |_, object| {
            addresses.next().map_or(Ok(()), |address| take(address, object))
        })
    }
}

pub fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T> {
    // The parser's own message may quote a secret.
    serde_json::from_str(value.get()).map_err(|_| Problem::new("a state has an unknown form"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_found_before_and_after_the_names_of_their_resources() {
        let state = br#"{"resources": [
            {"instances": [{"n": 1}], "mode": "data", "name": "a", "type": "t"},
            {"instances": [{"n": 2, "index_key": 0}, {"n": 3, "index_key": 1}],
             "mode": "managed", "module": "module.m", "name": "a", "type": "t"},
            {"mode": "managed", "type": "t", "name": "b", "instances": [{"n": 4}]}
        ]}"#;
        let mut found = Vec::new();

        let chosen = choose(&state[..], |address| address.index != Some(0)).unwrap();
        let take = |address, object: &RawValue| {
            found.push((address, parse::<Value>(object)?["n"].clone()));
            Ok(())
        };
        chosen.read(&state[..], take).unwrap();

        let at = |text| Address::parse(text).unwrap();
        assert!(found == [(at("module.m.t.a[1]"), 3.into()), (at("t.b"), 4.into())]);
    }
}
