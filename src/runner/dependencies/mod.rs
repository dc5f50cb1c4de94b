//! What the engine records for each instance from the configuration, read from a saved plan.
//!
//! A replayed state needs it, or a later destroy runs in the wrong order. Nothing is evaluated.

mod configuration;
mod graph;
mod module;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use zip::ZipArchive;

use self::graph::{Declaration, Graph};
use crate::problem::{Explain, Result};
use crate::protocol::EngineKind;

/// The declarations of the `wanted` resources, without those that the configuration lacks. No
/// address has instance keys: `module.a.random_id.x`, `data.external.y`. This blocks.
pub fn declarations(
    plan: &mut ZipArchive<File>,
    engine: EngineKind,
    wanted: &BTreeSet<String>,
) -> Result<BTreeMap<String, Declaration>> {
    if wanted.is_empty() {
        return Ok(BTreeMap::new());
    }
    configuration::read(plan, engine)
        .and_then(|modules| Graph::of(&modules)?.declarations(wanted))
        .explain("cannot read the dependencies from the saved plan")
}

#[cfg(test)]
mod tests;
