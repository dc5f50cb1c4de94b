//! The content of a file or of a block, whichever syntax it is written in.

use super::item::{Block, Item};
use super::{Expression, Fault, json, native, without_bom};

pub(crate) struct Body<'a> {
    items: Vec<Item<'a>>,
    fault: Option<Fault>,
}

impl<'a> Body<'a> {
    /// Scans a file. Its name decides the syntax, as it does for the engines.
    pub fn of_file(name: &str, text: &'a str) -> Self {
        Self::scan(without_bom(text), name.ends_with(".json"))
    }

    pub fn native(text: &'a str) -> Self {
        Self::scan(text, false)
    }

    fn scan(text: &'a str, is_json: bool) -> Self {
        let (items, fault) = if is_json { json::scan(text) } else { native::scan(text) };
        Self { items, fault }
    }

    /// The first reason why something may have been missed. Expressions are not checked.
    pub fn fault(&self) -> Option<Fault> {
        self.fault
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&str, Expression<'a>)> {
        self.items.iter().filter_map(|item| match item {
            Item::Attribute(name, value) => Some((name.as_ref(), *value)),
            Item::Block(..) => None,
        })
    }

    pub fn attribute(&self, name: &str) -> Option<Expression<'a>> {
        self.attributes().find(|(found, _)| *found == name).map(|(_, value)| value)
    }

    /// The blocks of one kind that have this many labels.
    pub fn blocks(&self, kind: &str, labels: usize) -> Vec<Block<'a>> {
        let mut blocks = Vec::new();
        for item in &self.items {
            match item {
                Item::Block(found, block) if *found == kind && block.labels.len() == labels => {
                    blocks.push(block.clone());
                }
                Item::Attribute(found, value) if found == kind && value.is_json() => {
                    blocks.extend(json::blocks(value.source(), labels));
                }
                _ => {}
            }
        }
        blocks
    }

    /// Every block with its kind. A JSON body yields none, since its blocks look like attributes.
    pub fn native_blocks(&self) -> impl Iterator<Item = (&'a str, &Block<'a>)> {
        self.items.iter().filter_map(|item| match item {
            Item::Block(kind, block) => Some((*kind, block)),
            Item::Attribute(..) => None,
        })
    }
}

impl<'a> Block<'a> {
    /// The block's whole text as one expression, for finding its references.
    pub fn as_expression(&self) -> Expression<'a> {
        if self.is_json { Expression::json(self.text) } else { Expression::native(self.text) }
    }

    /// Scans the block's content. A fault's line number counts from the block's first line.
    pub fn body(&self) -> Body<'a> {
        Body::scan(self.text, self.is_json)
    }
}
