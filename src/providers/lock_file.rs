//! `.terraform.lock.hcl`.

use std::collections::{BTreeMap, BTreeSet};

use super::mirror::is_address;
use crate::cli_config::syntax::{self, Value};

#[derive(Default)]
pub struct LockFile {
    text: String,
    pub providers: BTreeMap<String, Locked>,
    /// Whether `providers` has every provider that the file names.
    pub is_understood: bool,
}

pub struct Locked {
    pub version: String,
    pub hashes: BTreeSet<String>,
    /// Where in the text a hash can be added.
    hashes_start: usize,
}

impl LockFile {
    /// Parses a lock file. `None` if the engine might read it differently, in which case the cache
    /// is not used.
    pub fn parse(text: String) -> Option<Self> {
        let (mut providers, mut is_understood) = (BTreeMap::new(), true);
        for (_, labelled) in syntax::parse(&text).ok()?.iter().filter(|(k, _)| k == "provider") {
            let Value::Block(labelled) = labelled else { return None };
            let [(address, Value::Block(body))] = &labelled[..] else { return None };
            let version = syntax::get(body, "version")?.text()?.to_owned();
            semver::Version::parse(&version).ok()?;
            let (hashes, hashes_start) = match syntax::get(body, "hashes") {
                Some(list @ Value::List { start, .. }) => (list.texts()?, *start),
                Some(_) => return None,
                None => (Vec::new(), 0),
            };
            if address.contains(['$', '%']) || hashes.iter().any(|hash| hash.contains(['$', '%'])) {
                return None;
            }
            let locked = Locked { version, hashes: hashes.into_iter().collect(), hashes_start };
            is_understood &= is_address(address);
            if is_address(address) && providers.insert(address.clone(), locked).is_some() {
                return None;
            }
        }
        Some(Self { text, providers, is_understood })
    }

    /// The file's text with the `added` hashes, each given as a provider's address and a hash.
    pub fn with_hashes(&self, added: &[(&str, &str)]) -> String {
        let places = added.iter().filter_map(|(address, hash)| {
            Some((self.providers.get(*address)?.hashes_start, syntax::quote(hash)))
        });
        let mut text = self.text.clone();
        for (place, hash) in places.collect::<BTreeSet<_>>().into_iter().rev() {
            text.insert_str(place, &format!("\n    {hash},"));
        }
        text
    }
}

impl Locked {
    /// The hashes of release zips, which an unpacked provider cannot be checked against.
    pub fn zip_hashes(&self) -> BTreeSet<String> {
        self.hashes.iter().filter(|hash| hash.starts_with("zh:")).cloned().collect()
    }
}
