//! A set of workspaces that is given by patterns of their names, in a form that SQL can filter by.

use super::rights::{Access, Rights};
use crate::server::base::Filter;

/// Each pattern is a name, or the beginning of names and `*`. No pattern covers another.
#[derive(Debug)]
pub struct Scope(Vec<String>);

impl Scope {
    pub fn all() -> Self {
        Self(vec!["*".to_owned()])
    }

    pub fn none() -> Self {
        Self(Vec::new())
    }

    /// The workspaces on which `rights` give at least `needed`.
    pub fn granted(rights: &Rights, needed: Access) -> Self {
        let enough = rights.0.iter().filter(|(_, access)| **access >= needed);
        Self::of(enough.map(|(pattern, _)| pattern))
    }

    /// The workspaces that are in both scopes.
    pub fn within(&self, other: &Self) -> Self {
        let ours = self.0.iter().filter(|pattern| other.covers(pattern));
        Self::of(ours.chain(other.0.iter().filter(|pattern| self.covers(pattern))))
    }

    /// Requires `column` to hold the id of a workspace in this scope.
    pub fn restrict(&self, filter: &mut Filter, column: &str) {
        if self.covers("*") {
            return;
        }
        if self.0.is_empty() {
            return filter.and("1 = 0");
        }
        let rows: Vec<_> =
            self.ranges().map(|range| format!("({})", filter.texts(range))).collect();
        // SQLite refuses a chain of 1,000 `OR`s. `CROSS JOIN` makes it look up each range in turn.
        filter.and(format!(
            "{column} IN (SELECT named.id FROM (VALUES {}) AS ranges CROSS JOIN workspaces named
             WHERE named.name BETWEEN ranges.column1 AND ranges.column2)",
            rows.join(", ")
        ));
    }

    /// The first and the last name that each pattern matches. `~` sorts after all that a name holds.
    pub fn ranges(&self) -> impl Iterator<Item = [String; 2]> {
        self.0.iter().map(|pattern| [pattern.replace('*', ""), pattern.replace('*', "~")])
    }

    fn of<'a>(patterns: impl Iterator<Item = &'a String>) -> Self {
        let mut patterns: Vec<_> = patterns.cloned().collect();
        // In this order a pattern comes directly before all those that it covers.
        patterns.sort_by_cached_key(|pattern| (pattern.replace('*', ""), !pattern.ends_with('*')));
        patterns.dedup_by(|later, earlier| covers(earlier, later));
        Self(patterns)
    }

    fn covers(&self, pattern: &str) -> bool {
        self.0.iter().any(|wider| covers(wider, pattern))
    }
}

/// Whether `wider` matches every name that `pattern` matches.
fn covers(wider: &str, pattern: &str) -> bool {
    wider.strip_suffix('*').map_or(wider == pattern, |beginning| pattern.starts_with(beginning))
}
