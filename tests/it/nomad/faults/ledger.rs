//! What really happened: a file outside the runs, to which each resource appends from inside one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

/// Its lines are `begin|end RUN RESOURCE MILLISECONDS`.
pub struct Ledger(PathBuf);

/// When a resource was begun, and when it was finished.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub begun: Vec<u64>,
    pub finished: Option<u64>,
}

/// Milliseconds since 1970, which is how the ledger tells the time.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

impl Ledger {
    pub fn open(dir: &Path) -> Self {
        Self(dir.join("ledger"))
    }

    /// The shell command that appends a line.
    pub fn command(&self, word: &str, resource: &str) -> String {
        format!("echo {word} $TFC_RUN_ID {resource} $(date +%s%3N) >> {}", self.0.display())
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.0).unwrap_or_default()
    }

    pub fn begun(&self) -> usize {
        self.text().matches("begin").count()
    }

    /// The entries of `run`, by the name of their resource.
    pub fn entries(&self, run: &str) -> BTreeMap<String, Entry> {
        let mut entries = BTreeMap::<String, Entry>::new();
        for line in self.text().lines().filter(|line| line.contains(run)) {
            let [word, _, resource, ref time @ ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            // An interrupt can cut `date` short; the resource was begun all the same.
            let time = time.first().and_then(|time| time.parse().ok());
            let entry = entries.entry(resource.to_owned()).or_default();
            match word {
                "begin" => entry.begun.push(time.unwrap_or_default()),
                _ => entry.finished = time,
            }
        }
        entries
    }
}
