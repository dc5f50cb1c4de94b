//! Picks values out of a JSON document as it streams by.

use std::fmt;
use std::io::Read;

use serde::de::{Deserialize, DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::problem::{Problem, Result};

pub enum Choice {
    Skip,
    Enter,
    Take,
}

/// Calls `take` for each value whose path `choose` selects. In a path, a list's element is `""`.
pub fn walk(
    document: impl Read,
    choose: impl Fn(&[&str]) -> Choice,
    mut take: impl FnMut(&[&str], &RawValue) -> Result<()>,
) -> Result<()> {
    let mut failure = None;
    let mut take = |path: &[&str], value: &RawValue| {
        failure = take(path, value).err();
        failure.is_none()
    };
    let walker = Walker { path: &[], choose: &choose, take: &mut take };
    let walked = walker.deserialize(&mut serde_json::Deserializer::from_reader(document));
    failure.map_or(Ok(()), Err)?;
    walked.map_err(malformed)
}

/// Replaces the parser's error, whose message may quote a secret value.
pub fn malformed(error: serde_json::Error) -> Problem {
    if error.is_io() {
        return error.into();
    }
    Problem::new("the plan's JSON is not what the engines write")
}

struct Walker<'a> {
    path: &'a [&'a str],
    choose: &'a dyn Fn(&[&str]) -> Choice,
    /// Returns whether to go on.
    take: &'a mut dyn FnMut(&[&str], &RawValue) -> bool,
}

impl<'de> DeserializeSeed<'de> for Walker<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        let choice = if self.path.is_empty() { Choice::Enter } else { (self.choose)(self.path) };
        match choice {
            Choice::Skip => IgnoredAny::deserialize(input).map(drop),
            Choice::Enter => input.deserialize_any(self),
            Choice::Take => {
                let goes_on = (self.take)(self.path, &Box::<RawValue>::deserialize(input)?);
                goes_on.then_some(()).ok_or_else(|| Error::custom("stopped"))
            }
        }
    }
}

impl<'de> Visitor<'de> for Walker<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (path, choose) = (&[self.path, &[""]].concat(), self.choose);
        while list.next_element_seed(Walker { path, choose, take: self.take })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            let path = &[self.path, &[&key]].concat();
            object.next_value_seed(Walker { path, choose: self.choose, take: self.take })?;
        }
        Ok(())
    }
}
