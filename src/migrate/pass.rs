//! One pass over the source, dry or real, and what every step of it shares.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;

use globset::GlobMatcher;
use serde_json::Value;

use super::ledger::Ledger;
use super::report::{Report, Section};
use super::secrets::{Secrets, Slot};
use super::source::Source;
use crate::client::{Api, Query, Resource, Route};
use crate::problem::Result;
use crate::recovery::printable;

/// Begins the id of what a dry run would have created.
const PLANNED: &str = "planned-";
/// Attributes of any resource that only describe it.
const DESCRIPTIVE: [&str; 5] = ["actions", "created-at", "is-unified", "permissions", "updated-at"];

/// What a person asks for.
pub(crate) struct Migration {
    pub source: Source,
    pub api: Api,
    /// Patterns of the names of the workspaces to copy. Without any, all are copied.
    pub workspaces: Vec<GlobMatcher>,
    pub secrets: Secrets,
    /// The `oauth-token-id` here through which workspaces are to reach their repositories.
    pub git_token: Option<String>,
    /// The ids of state versions that may be left behind.
    pub skipped_states: Vec<String>,
    pub cuts_over: bool,
}

pub(super) struct Pass<'a> {
    pub asked: &'a Migration,
    pub source: &'a Source,
    pub api: &'a Api,
    pub is_dry: bool,
    pub ledger: Ledger<'a>,
    notes: RefCell<Notes>,
}

/// What steps tell later steps.
#[derive(Default)]
pub(super) struct Notes {
    pub report: Report,
    /// The id of each copy, by its original's.
    pub copies: HashMap<String, String>,
    /// The ledger's keys of all that the source still has.
    pub seen: HashSet<String>,
    pub used_secrets: BTreeSet<Slot>,
    /// The variables that set up cloud identities, by the id of their workspace or set.
    pub identity_settings: HashMap<String, Vec<(String, String)>>,
    /// The workspaces here that are no copies.
    pub strangers: Vec<Resource>,
    failures: usize,
}

pub(super) fn planned_id(key: &str) -> String {
    format!("{PLANNED}{key}")
}

pub(super) fn is_planned(id: &str) -> bool {
    id.starts_with(PLANNED)
}

/// Whether an attribute with this value asks for nothing.
pub(super) fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_on) => !is_on,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.values().all(is_unset),
    }
}

pub(super) fn show_progress(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

impl<'a> Pass<'a> {
    pub async fn begin(asked: &'a Migration, is_dry: bool) -> Result<Self> {
        let (source, api) = (&asked.source, &asked.api);
        let ledger = Ledger::read(api, is_dry).await?;
        Ok(Self { asked, source, api, is_dry, ledger, notes: RefCell::default() })
    }

    pub fn take_report(&self) -> Report {
        std::mem::take(&mut self.notes().report)
    }

    pub fn notes(&self) -> RefMut<'_, Notes> {
        self.notes.borrow_mut()
    }

    /// The ledger's key for something of the organization. What belongs to a workspace or a set is
    /// under the id of that one's copy.
    pub fn key(&self, noun: &str, original: &str) -> String {
        format!("{}:{noun}:{original}", self.source.organization.to_lowercase())
    }

    pub fn copy_of(&self, original: &str) -> Option<String> {
        self.notes().copies.get(original).cloned()
    }

    /// A list on this server. What a dry run would create has nothing beneath it.
    pub async fn here(&self, route: Route<'_>, query: Query<'_>) -> Result<Vec<Resource>> {
        if route.iter().chain(query.iter().map(|(_, value)| value)).any(|it| is_planned(it)) {
            return Ok(Vec::new());
        }
        self.api.list(route, query).await
    }

    /// A list of the organization's that an older release or a cheaper licence lacks.
    pub async fn list_if_offered(&self, collection: &str) -> Result<Vec<Resource>> {
        let found = self.source.find_list(&self.source.all(collection), &[], |it| it).await?;
        if found.is_none() {
            let remark = "whatever the source has of these, since it lacks them or hides them";
            self.leave_behind(remark, collection);
        }
        Ok(found.unwrap_or_default())
    }

    /// Tells of a change that was made, or that a real pass would make.
    pub fn tell(&self, change: String) {
        if !self.is_dry {
            show_progress(&format!("  {change}"));
        }
        self.notes().report.changes.push(change);
    }

    pub fn note(&self, section: Section, remark: impl Into<String>, subject: &str) {
        self.notes().report.note(section, remark.into(), subject);
    }

    pub fn leave_behind(&self, what: impl Into<String>, subject: &str) {
        self.note(Section::NotMoved, what, subject);
    }

    /// Reports each attribute that asks for something and is not `known`, so that one which a
    /// later release adds is not dropped in silence.
    pub fn leave_unknown(&self, noun: &str, name: &str, attributes: &Value, known: &[&[&str]]) {
        for (attribute, value) in attributes.as_object().into_iter().flatten() {
            let mut known = known.iter().copied().flatten().chain(&DESCRIPTIVE);
            if !is_unset(value) && !known.any(|it| it == attribute) {
                self.leave_behind(format!("the {noun}'s `{attribute}`"), name);
            }
        }
    }

    /// Warns if `subject` would apply to workspaces that are no copies: to those of `project`
    /// here, or else to all.
    pub fn warn_of_reach(&self, subject: &str, project: Option<&str>) {
        let Notes { strangers, report, .. } = &mut *self.notes();
        let is_reached = |it: &&Resource| project.is_none_or(|id| id == it.related("project"));
        for stranger in strangers.iter().filter(is_reached).filter(|_| self.is_dry) {
            report.note(Section::Reach, subject.to_owned(), stranger.text("name"));
        }
    }

    /// Reports a step's failure, and lets the pass go on.
    pub async fn attempt<T>(
        &self,
        subject: &str,
        step: impl Future<Output = Result<T>>,
    ) -> Option<T> {
        let noted = step.await.inspect_err(|problem| {
            let mut notes = self.notes();
            notes.failures += 1;
            notes.report.fail(subject, problem);
        });
        noted.ok()
    }

    pub fn failures(&self) -> usize {
        self.notes().failures
    }
}
