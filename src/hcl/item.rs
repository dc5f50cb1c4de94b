//! What a scanner finds in a body: attributes and blocks.

use std::borrow::Cow;

use super::{Expression, Fault};

pub(super) const MAX_ITEMS: usize = 1_000_000;

pub(super) const TOO_MANY_ITEMS: &str = "it has more than 1,000,000 blocks and attributes";

pub(super) enum Item<'a> {
    /// In JSON an attribute may also stand for blocks. Only the caller knows which is meant.
    Attribute(Cow<'a, str>, Expression<'a>),
    Block(&'a str, Block<'a>),
}

#[derive(Clone)]
pub(crate) struct Block<'a> {
    pub labels: Vec<String>,
    pub(super) text: &'a str,
    pub(super) is_json: bool,
}

/// The items that a scanner found, and the first reason why it may have missed some.
pub(super) type Scanned<'a> = (Vec<Item<'a>>, Option<Fault>);
