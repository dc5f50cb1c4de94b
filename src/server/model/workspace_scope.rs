//! A set of workspaces that is given by name patterns and by grants, in a form that SQL can filter by.

use std::collections::BTreeSet;

use super::rights::{Access, Rights};
use crate::server::base::Filter;

#[derive(Debug)]
pub struct Scope {
    /// Each is a name, or the beginning of names and `*`. No pattern covers another.
    patterns: Vec<String>,
    /// The users and teams whose grants add to the patterns, and the scope that bounds those grants.
    grants: Option<(BTreeSet<String>, Box<Scope>)>,
}

impl Scope {
    pub fn all() -> Self {
        Self { patterns: vec!["*".to_owned()], grants: None }
    }

    pub fn none() -> Self {
        Self { patterns: Vec::new(), grants: None }
    }

    /// The workspaces on which any of `rights` give at least `needed`.
    pub fn granted<'a>(rights: impl IntoIterator<Item = &'a Rights>, needed: Access) -> Self {
        let entries = rights.into_iter().flat_map(|rights| &rights.0);
        Self::of(entries.filter(|(_, access)| **access >= needed).map(|(pattern, _)| pattern))
    }

    /// The workspaces that the patterns of both scopes match.
    pub fn within(&self, other: &Self) -> Self {
        let ours = self.patterns.iter().filter(|pattern| other.covers(pattern));
        Self::of(ours.chain(other.patterns.iter().filter(|pattern| self.covers(pattern))))
    }

    /// Adds the workspaces in `bound` on which, or on whose project, `holders` have any grant.
    pub fn with_grants_of(self, holders: BTreeSet<String>, bound: Self) -> Self {
        Self { grants: (!holders.is_empty()).then(|| (holders, Box::new(bound))), ..self }
    }

    /// Requires `column` to hold the id of a workspace in this scope.
    pub fn restrict(&self, filter: &mut Filter, column: &str) {
        if let Some(condition) = self.condition(filter, column) {
            filter.and(condition);
        }
    }

    /// The condition that `column` holds the id of a workspace in this scope, unless all are in it.
    pub fn condition(&self, filter: &mut Filter, column: &str) -> Option<String> {
        if self.covers("*") {
            return None;
        }
        let named = self.name_condition(filter, column);
        let Some((holders, bound)) = &self.grants else { return Some(named) };
        let holders = filter.texts(holders);
        let bound = bound.condition(filter, column).unwrap_or_else(|| "1 = 1".to_owned());
        Some(format!(
            "({named} OR ({bound} AND {column} IN (
                 SELECT given.workspace_id FROM grants given
                 WHERE given.holder_id IN ({holders}) AND given.workspace_id IS NOT NULL
                 UNION ALL SELECT inside.id FROM grants given
                 JOIN workspaces inside ON inside.project_id = given.project_id
                 WHERE given.holder_id IN ({holders}))))"
        ))
    }

    fn name_condition(&self, filter: &mut Filter, column: &str) -> String {
        if self.patterns.is_empty() {
            return "1 = 0".to_owned();
        }
        let rows: Vec<_> =
            self.ranges().map(|range| format!("({})", filter.texts(range))).collect();
        // SQLite refuses a chain of 1,000 `OR`s. `CROSS JOIN` makes it look up each range in turn.
        format!(
            "{column} IN (SELECT named.id FROM (VALUES {}) AS ranges CROSS JOIN workspaces named
             WHERE named.name BETWEEN ranges.column1 AND ranges.column2)",
            rows.join(", ")
        )
    }

    /// The first and the last name that each pattern matches. `~` sorts after all that a name holds.
    pub fn ranges(&self) -> impl Iterator<Item = [String; 2]> {
        self.patterns.iter().map(|pattern| [pattern.replace('*', ""), pattern.replace('*', "~")])
    }

    fn of<'a>(patterns: impl Iterator<Item = &'a String>) -> Self {
        let mut patterns: Vec<_> = patterns.cloned().collect();
        // In this order a pattern comes directly before all those that it covers.
        patterns.sort_by_cached_key(|pattern| (pattern.replace('*', ""), !pattern.ends_with('*')));
        patterns.dedup_by(|later, earlier| covers(earlier, later));
        Self { patterns, grants: None }
    }

    fn covers(&self, pattern: &str) -> bool {
        self.patterns.iter().any(|wider| covers(wider, pattern))
    }
}

/// Whether `wider` matches every name that `pattern` matches.
fn covers(wider: &str, pattern: &str) -> bool {
    wider.strip_suffix('*').map_or(wider == pattern, |beginning| pattern.starts_with(beginning))
}
