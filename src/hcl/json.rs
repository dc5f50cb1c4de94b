//! The JSON syntax, in which a name may repeat and a list of objects stands for one object.

use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::item::{Block, Item, MAX_ITEMS, Scanned, TOO_MANY_ITEMS};
use super::{Expression, Fault};

pub(super) fn scan(text: &str) -> Scanned<'_> {
    let mut items = Vec::new();
    let mut reader = serde_json::Deserializer::from_str(text);
    let read = reader.deserialize_any(Members(&mut items)).and_then(|()| reader.end());
    let what = if items.len() == MAX_ITEMS { TOO_MANY_ITEMS } else { "it is not a JSON object" };
    (items, read.err().map(|error| Fault { line: error.line(), what }))
}

/// The blocks that a member's value stands for, where each has `count` labels.
pub(super) fn blocks(value: &str, count: usize) -> Vec<Block<'_>> {
    let Some(count) = count.checked_sub(1) else {
        let bodies = match serde_json::from_str::<Vec<&RawValue>>(value) {
            Ok(list) => list.into_iter().map(RawValue::get).collect(),
            Err(_) => vec![value],
        };
        let bodies = bodies.into_iter().filter(|text| *text != "null");
        return bodies.map(|text| Block { labels: Vec::new(), text, is_json: true }).collect();
    };
    let mut all = Vec::new();
    for item in scan(value).0 {
        let Item::Attribute(label, value) = item else { continue };
        for mut block in blocks(value.source(), count) {
            block.labels.insert(0, label.to_string());
            all.push(block);
        }
    }
    all
}

struct Members<'a, 'b>(&'b mut Vec<Item<'a>>);

impl<'a> Visitor<'a> for Members<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            if self.0.len() == MAX_ITEMS {
                return Err(A::Error::custom(TOO_MANY_ITEMS));
            }
            if name != "//" {
                self.0.push(Item::Attribute(name.into(), Expression::json(value.get())));
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(object) = list.next_element::<&RawValue>()? {
            object.deserialize_map(Members(self.0)).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
