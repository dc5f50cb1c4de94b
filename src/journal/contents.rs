//! Reads a journal, as far as it is whole, and sorts its records by what they are about.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::address::Address;
use super::object::Object;
use super::record::{Answer, Block, Change, FORMAT, Header, Progress, Record};
use crate::problem::{Problem, Result};

#[derive(Default)]
pub struct Contents {
    pub header: Header,
    /// Empty if the journal ends within the outline, since a part of it would mislead.
    pub outline: BTreeMap<Address, Planned>,
    /// By the block's address.
    pub blocks: HashMap<String, Block>,
    pub answers: Vec<Answer>,
    pub events: Vec<Happened>,
    /// By provider, and by whether they are the versions of identities.
    versions: HashMap<(String, bool), BTreeMap<String, u64>>,
}

/// What the outline says of one address.
#[derive(Default)]
pub struct Planned {
    pub changes: Vec<Change>,
    pub priors: Vec<Object>,
    /// The fingerprints of what was at the address before the apply, refreshed or not.
    old: HashSet<Vec<u8>>,
    is_in_stored_state: bool,
}

impl Planned {
    /// Whether the plan moves or imports the object of `change` to this address. A plan to destroy
    /// has made its moves already, and does not say so.
    pub fn receives(&self, change: &Change) -> bool {
        change.arrives || !(self.priors.is_empty() || self.is_in_stored_state)
    }

    /// Whether `object` was at the address before the apply.
    pub fn had(&self, object: &Object) -> bool {
        self.old.contains(&object.fingerprint())
    }
}

pub enum Happened {
    Released(usize),
    Progress(Progress),
}

impl Contents {
    /// `None` if the journal ends before its first record.
    pub fn read(mut journal: &[u8]) -> Result<Option<Self>> {
        let header = match Record::take(&mut journal) {
            None => return Ok(None),
            Some(Record::Header(header)) if header.format == FORMAT => header,
            Some(_) => {
                return Err(Problem::new("the journal has a format that this release cannot read")
                    .hint("recover it with a release that is at least as new as the agent"));
            }
        };
        let (mut contents, mut outline) = (Self { header, ..Self::default() }, BTreeMap::new());
        while let Some(record) = Record::take(&mut journal) {
            contents
                .add(record, &mut outline)
                .ok_or_else(|| Problem::new("the journal is damaged"))?;
        }
        Ok(Some(contents))
    }

    fn add(&mut self, record: Record, outline: &mut BTreeMap<Address, Planned>) -> Option<()> {
        match record {
            Record::Header(_) => return None,
            Record::Change(change) => {
                outline.entry(Address::parse(&change.address)?).or_default().changes.push(change);
            }
            Record::Prior(prior) => {
                let object: Object = serde_json::from_str(&prior.object).ok()?;
                let planned = outline.entry(prior.address).or_default();
                planned.old.insert(object.fingerprint());
                planned.priors.push(object);
            }
            Record::Stored(stored) => {
                let planned = outline.entry(stored.address).or_default();
                planned.old.insert(stored.fingerprint);
                planned.is_in_stored_state = true;
            }
            Record::Block(block) => drop(self.blocks.insert(block.address.clone(), block)),
            Record::EndOfOutline(()) => self.outline.append(outline),
            Record::Schemas(schemas) => {
                self.versions.insert((schemas.provider, schemas.of_identities), schemas.versions);
            }
            Record::Answer(answer) => self.answers.push(answer),
            Record::Released(number) => {
                let number = usize::try_from(number).ok().filter(|it| *it < self.answers.len())?;
                self.events.push(Happened::Released(number));
            }
            Record::Progress(progress) => self.events.push(Happened::Progress(progress)),
        }
        Some(())
    }

    /// The version of the schema that `answer` follows, or of the schema of its identity.
    pub fn version(&self, answer: &Answer, of_identity: bool) -> Option<u64> {
        let versions = self.versions.get(&(answer.provider.clone(), of_identity))?;
        Some(versions.get(&answer.resource_type).copied().unwrap_or_default())
    }
}
