//! Notes what a run has reached, and what it was refused.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use crate::logs::{Log, Secrets};
use crate::protocol::{
    Contact, ContactResult, MAX_REPORTED_HOSTS, NetworkLevel, NetworkMode, NetworkReport,
};

pub struct Ledger {
    log: Log,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    /// Each result has room of its own, so that a flood of refusals cannot hide what was reached.
    contacts: BTreeMap<ContactResult, BTreeMap<String, Contact>>,
    omitted: u64,
    needed: BTreeSet<String>,
}

impl Ledger {
    pub fn new(log: Log) -> Self {
        Self { log, notes: Mutex::default() }
    }

    pub fn note(&self, result: ContactResult, host: String, reason: Option<String>) {
        let notes = &mut *self.notes.lock();
        let hosts = notes.contacts.entry(result).or_default();
        if let Some(known) = hosts.get_mut(&host) {
            known.count += 1;
        } else if hosts.len() == MAX_REPORTED_HOSTS {
            notes.omitted += 1;
        } else {
            // A provider may retry for many minutes, so the cause cannot wait for the job's end.
            if let (ContactResult::Refused, Some(reason)) = (result, &reason) {
                self.log.line(&format!("warning: the network rules refused {host}: {reason}"));
            }
            hosts.insert(host.clone(), Contact { result, host, count: 1, reason });
        }
    }

    pub fn note_needed(&self, rules: Vec<String>) {
        let needed = &mut self.notes.lock().needed;
        let room = MAX_REPORTED_HOSTS.saturating_sub(needed.len());
        needed.extend(rules.into_iter().take(room));
    }

    /// Whether `name` is a refused one with a domain appended, as a resolver tries next.
    pub fn extends_a_refused_name(&self, name: &str) -> bool {
        let notes = self.notes.lock();
        let Some(refused) = notes.contacts.get(&ContactResult::Refused) else { return false };
        name.match_indices('.').any(|(end, _)| refused.contains_key(&name[..end]))
    }

    pub fn report(&self, levels: &[NetworkLevel], secrets: &Secrets) -> NetworkReport {
        let notes = self.notes.lock();
        let masked = |contact: &Contact| Contact {
            host: secrets.mask(&contact.host),
            reason: contact.reason.as_deref().map(|reason| secrets.mask(reason)),
            ..*contact
        };
        let observes = levels.iter().any(|level| level.rules.mode == NetworkMode::Observe);
        let needed = notes.needed.iter().filter(|_| observes);
        NetworkReport {
            mode: NetworkLevel::strictest(levels),
            contacts: notes.contacts.values().flat_map(BTreeMap::values).map(masked).collect(),
            omitted: notes.omitted,
            sufficient: needed.map(|rule| secrets.mask(rule)).collect(),
        }
    }
}
