//! Takes the secrets out of one change.
//!
//! A CLI works out for itself what has changed, by comparing the two sides along their schema. So a
//! value keeps its shape and its type, and two values that differed still differ.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::walk::malformed;
use crate::logs::Secrets;
use crate::problem::{Problem, Result};

const MAX_DEPTH: usize = 100;
const MASK: &str = "***";

/// JSON whose numbers stay as they were written.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Node<'a> {
    Text(String),
    List(Vec<Node<'a>>),
    Object(BTreeMap<String, Node<'a>>),
    Literal(&'a RawValue),
    Made(Value),
}

impl<'a> Node<'a> {
    pub fn parse(raw: &'a RawValue) -> Result<Self> {
        Self::parse_at(raw, 0)
    }

    fn parse_at(raw: &'a RawValue, depth: usize) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(Problem::new(format!("a value is nested more than {MAX_DEPTH} deep")));
        }
        let (text, inner) = (raw.get(), |raw| Self::parse_at(raw, depth + 1));
        Ok(match text.as_bytes().first() {
            Some(b'"') => Self::Text(serde_json::from_str(text).map_err(malformed)?),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(malformed)?;
                Self::List(items.into_iter().map(inner).collect::<Result<_>>()?)
            }
            Some(b'{') => {
                let fields: BTreeMap<String, &RawValue> =
                    serde_json::from_str(text).map_err(malformed)?;
                let fields = fields.into_iter().map(|(key, raw)| Ok((key, inner(raw)?)));
                Self::Object(fields.collect::<Result<_>>()?)
            }
            _ => Self::Literal(raw),
        })
    }

    pub fn field(&self, name: &str) -> &Self {
        match self {
            Self::Object(fields) => fields.get(name).unwrap_or(NULL),
            _ => NULL,
        }
    }

    fn item(&self, index: usize) -> &Self {
        match self {
            Self::List(items) => items.get(index).unwrap_or(NULL),
            _ => NULL,
        }
    }

    fn is_true(&self) -> bool {
        matches!(self, Self::Literal(raw) if raw.get() == "true")
    }

    fn is_same_leaf(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) => one == other,
            (Self::Literal(one), Self::Literal(other)) => one.get() == other.get(),
            _ => false,
        }
    }
}

const NULL: &Node<'static> = &Node::Made(Value::Null);

/// A value, with the engine's marks: a tree of the same shape that has `true` where it is sensitive.
#[derive(Clone, Copy)]
pub struct Marked<'a> {
    pub value: &'a Node<'a>,
    pub marks: &'a Node<'a>,
}

impl<'a> Marked<'a> {
    pub const NOTHING: Self = Self { value: NULL, marks: NULL };

    fn inner(self, step: impl Fn(&'a Node<'a>) -> &'a Node<'a>) -> Self {
        let marks = if self.marks.is_true() { self.marks } else { step(self.marks) };
        Self { value: step(self.value), marks }
    }
}

pub struct Redactor<'a> {
    secrets: &'a Secrets,
    schema_names: &'a HashSet<&'a str>,
    /// For each masked text, the original values that became it, numbered from 0 in order of
    /// appearance.
    met: HashMap<String, HashMap<String, usize>>,
}

impl<'a> Redactor<'a> {
    pub fn new(secrets: &'a Secrets, schema_names: &'a HashSet<&'a str>) -> Self {
        Self { secrets, schema_names, met: HashMap::new() }
    }

    fn number_of(&mut self, value: &str, stand_in: &str) -> usize {
        let values = self.met.entry(stand_in.to_owned()).or_default();
        let next = values.len();
        *values.entry(value.to_owned()).or_insert(next)
    }

    /// Keeps different values different after masking: the second value with the same masked text
    /// gets `***#2` for `***`, and so on.
    fn told_apart(&mut self, text: &str, masked: String) -> String {
        if !masked.contains(MASK) {
            return masked;
        }
        match self.number_of(text, &masked) {
            0 => masked,
            number => masked.replace(MASK, &format!("{MASK}#{}", number + 1)),
        }
    }

    pub fn text(&mut self, text: &str) -> String {
        self.told_apart(text, self.secrets.mask(text))
    }

    fn key(&mut self, key: &str) -> String {
        if self.schema_names.contains(key) { key.to_owned() } else { self.text(key) }
    }

    /// Masks a tree whose strings are all keys, such as sensitivity marks and attribute paths.
    pub fn keys<'n>(&mut self, node: &'n Node<'n>) -> Node<'n> {
        match node {
            Node::Text(key) => Node::Text(self.key(key)),
            Node::List(items) => Node::List(items.iter().map(|item| self.keys(item)).collect()),
            Node::Object(fields) => Node::Object(
                fields.iter().map(|(key, value)| (self.key(key), self.keys(value))).collect(),
            ),
            Node::Literal(raw) => Node::Literal(raw),
            Node::Made(value) => Node::Made(value.clone()),
        }
    }

    /// Redacts one side of a change, and returns it with its new marks. What the other side marks
    /// as sensitive is hidden on this side too.
    pub fn side<'n>(&mut self, side: Marked<'n>, other: Marked<'n>) -> (Node<'n>, Value) {
        self.hide(side, other, false)
    }

    /// `in_list` says that the two sides may be unrelated elements, so the other side's mark counts
    /// only if the values are equal.
    fn hide<'n>(&mut self, own: Marked<'n>, other: Marked<'n>, in_list: bool) -> (Node<'n>, Value) {
        let is_marked = own.marks.is_true();
        let is_hidden = is_marked
            || (other.marks.is_true() && (!in_list || own.value.is_same_leaf(other.value)));
        let (value, marks) = match own.value {
            Node::List(items) => {
                let in_list = in_list || !other.marks.is_true();
                let (items, marks): (Vec<_>, Vec<_>) = (0..items.len())
                    .map(|index| {
                        let step = |node: &'n Node<'n>| node.item(index);
                        self.hide(own.inner(step), other.inner(step), in_list)
                    })
                    .unzip();
                (Node::List(items), marks.into())
            }
            Node::Object(fields) => {
                let (mut hidden, mut marks) = (BTreeMap::new(), serde_json::Map::new());
                // A value that is unknown until the apply is absent, but still has its mark.
                if let Node::Object(all) = own.marks {
                    let absent = all.iter().filter(|(key, _)| !fields.contains_key(*key));
                    for (key, mark) in absent {
                        marks.insert(self.key(key), serde_json::json!(self.keys(mark)));
                    }
                }
                for key in fields.keys() {
                    let step = |node: &'n Node<'n>| node.field(key);
                    let (value, mark) = self.hide(own.inner(step), other.inner(step), in_list);
                    let key = self.key(key);
                    marks.extend((mark != false).then(|| (key.clone(), mark)));
                    hidden.insert(key, value);
                }
                (Node::Object(hidden), marks.into())
            }
            // The engines take an empty string for no value.
            Node::Text(text) if is_hidden && !text.is_empty() => {
                (Node::Text(self.told_apart(text, MASK.to_owned())), false.into())
            }
            Node::Text(text) => (Node::Text(self.text(text)), false.into()),
            Node::Literal(raw) => self.literal(raw, is_hidden),
            Node::Made(value) => (Node::Made(value.clone()), false.into()),
        };
        (value, if is_marked { true.into() } else { marks })
    }

    /// A number cannot hold a mask, so one that spells a secret is marked as sensitive.
    fn literal<'n>(&mut self, raw: &'n RawValue, is_hidden: bool) -> (Node<'n>, Value) {
        match raw.get() {
            text @ ("true" | "false") if is_hidden => {
                (Node::Made((self.number_of(text, "bool") == 1).into()), false.into())
            }
            "true" | "false" | "null" => (Node::Literal(raw), false.into()),
            text if is_hidden || self.secrets.mask(text) != text => {
                (Node::Made(self.number_of(text, "number").into()), (!is_hidden).into())
            }
            _ => (Node::Literal(raw), false.into()),
        }
    }
}
