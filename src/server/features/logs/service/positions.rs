//! Remembers how far each CLI has read, which spares translating its log from the start again.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::translation::{Dialect, Position};
use crate::protocol::{Phase, RunId};

/// At this limit all positions are forgotten, and each log that is still read is translated anew.
const MAX_POSITIONS: usize = 10_000;

type Key = (RunId, Phase, Dialect);

#[derive(Default)]
pub struct Positions(Mutex<HashMap<Key, Position>>);

impl Positions {
    /// A known position that is not past `offset` of the translation.
    pub fn before(&self, key: &Key, offset: u64) -> Position {
        let known = self.0.lock().get(key).copied();
        known.filter(|position| position.translated <= offset).unwrap_or_default()
    }

    pub fn remember(&self, key: Key, position: Position) {
        let mut positions = self.0.lock();
        if positions.len() >= MAX_POSITIONS {
            positions.clear();
        }
        positions.insert(key, position);
    }
}
