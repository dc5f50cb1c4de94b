//! Writes what a replay must know of the plan, so that a journal needs no other file. The outline
//! grows with the plan's changes, and not with the state.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use super::spool::Spool;
use super::state_objects::{choose, parse};
use crate::journal::record::{Block, Prior, Record, Stored};
use crate::journal::{Address, Object, can_be_built_from_plan, is_built_in};
use crate::problem::{Explain, Result};
use crate::protocol::EngineKind;
use crate::runner::dependencies::declarations;
use crate::runner::saved_plan::{self, REFRESHED_STATE, SavedPlan};

/// How much work a plan is, and who does it.
#[derive(Default)]
pub struct Extent {
    /// How many times an object is created, updated or deleted.
    pub operations: u64,
    /// The size of the planned objects, as far as the plan knows them.
    pub planned_bytes: u64,
    /// The providers that do the work, such as `registry.terraform.io/hashicorp/random`.
    pub providers: BTreeSet<String>,
    /// The first built-in resource with a value that only the apply will know.
    pub unknown_built_in: Option<String>,
}

pub struct Outline {
    plan: SavedPlan,
    /// The state that the plan was made from.
    stored: PathBuf,
    engine: EngineKind,
    spool: Arc<Spool>,
    changed: HashSet<Address>,
    /// The `resource` blocks that get new objects.
    blocks: BTreeSet<String>,
}

impl Outline {
    /// Writes the plan's changes, which is quick.
    pub fn begin(
        mut plan: SavedPlan,
        stored: PathBuf,
        engine: EngineKind,
        spool: Arc<Spool>,
    ) -> Result<(Self, Extent)> {
        let (mut changed, mut blocks) = (HashSet::new(), BTreeSet::new());
        let mut extent = Extent::default();
        saved_plan::read_changes(&mut plan, |address, change| {
            let operations = change.action().operations().len() as u64;
            extent.operations += operations;
            extent.planned_bytes += change.after.len() as u64;
            if is_built_in(&change) && !can_be_built_from_plan(&change) {
                extent.unknown_built_in.get_or_insert_with(|| change.address.clone());
            } else if !is_built_in(&change) && operations > 0 {
                extent.providers.insert(source_of(&change.provider).to_owned());
            }
            blocks.extend((!change.after.is_empty()).then(|| address.block()));
            changed.insert(address);
            spool.append(Record::Change(change));
            Ok(())
        })?;
        Ok((Self { plan, stored, engine, spool, changed, blocks }, extent))
    }

    /// Writes the rest, which takes passes over two states. The engine starts meanwhile.
    pub fn finish(mut self) -> Result<()> {
        // A hash stands for each address, since a large state has many.
        let (hasher, mut present) = (RandomState::new(), HashSet::new());
        let priors = choose(self.plan.by_name(REFRESHED_STATE)?, |address| {
            present.insert(hasher.hash_one(address));
            self.changed.contains(address)
        })?;
        priors.read(self.plan.by_name(REFRESHED_STATE)?, |address, object| {
            self.spool.append(Record::Prior(Prior { address, object: object.to_string() }));
            Ok(())
        })?;
        let stored = choose(File::open(&self.stored)?, |address| {
            self.changed.contains(address) || !present.contains(&hasher.hash_one(address))
        })?;
        stored.read(File::open(&self.stored)?, |address, object| {
            let fingerprint = parse::<Object>(object)?.fingerprint();
            self.spool.append(Record::Stored(Stored { address, fingerprint }));
            Ok(())
        })?;
        // Without the blocks, a replay lacks only the order in which to destroy.
        let declared = declarations(&mut self.plan, self.engine, &self.blocks);
        for (address, declared) in declared.iter().flatten() {
            self.spool.append(Record::Block(Block {
                address: address.clone(),
                dependencies: declared.dependencies.clone(),
                create_before_destroy: declared.create_before_destroy,
                has_provisioners: declared.has_provisioners,
            }));
        }
        self.spool.append(Record::EndOfOutline(()));
        declared.map(drop).explain("cannot read the resources' dependencies")
    }
}

/// The provider in a configuration's address, such as `module.a.provider["SOURCE"].alias`.
fn source_of(configuration: &str) -> &str {
    configuration.split('"').nth(1).unwrap_or(configuration)
}
