//! What a pass did or would do, and what it leaves to a person.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use crate::cli_config::syntax::quote;
use crate::problem::Problem;
use crate::recovery::printable;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Section {
    Reach,
    Kept,
    NotMoved,
    Trusts,
    Failed,
    Next,
}

impl Section {
    fn heading(self) -> &'static str {
        match self {
            Self::Reach => "Reaching workspaces that were here before",
            Self::Kept => "Left as it is here",
            Self::NotMoved => "Not moved",
            Self::Trusts => "Cloud trusts that must change before a run",
            Self::Failed => "Failed",
            Self::Next => "Next",
        }
    }
}

/// The keys that lack a value, by the block of the file of secrets that would hold them.
type Missing = BTreeMap<(&'static str, String), BTreeMap<String, BTreeSet<String>>>;

#[derive(Default)]
pub(crate) struct Report {
    /// Each change, in the imperative.
    pub(super) changes: Vec<String>,
    pub(super) missing: Missing,
    /// Each remark, with the names of all that it holds for.
    notes: BTreeMap<Section, BTreeMap<String, BTreeSet<String>>>,
}

impl Report {
    pub(super) fn note(&mut self, section: Section, remark: String, subject: &str) {
        let subjects = self.notes.entry(section).or_default().entry(remark).or_default();
        subjects.extend(Some(subject.to_owned()).filter(|it| !it.is_empty()));
    }

    pub(super) fn fail(&mut self, subject: &str, problem: &Problem) {
        self.note(Section::Failed, problem.to_string().replace("\nhint: ", "; "), subject);
    }

    pub fn has_failures(&self) -> bool {
        self.notes.contains_key(&Section::Failed)
    }

    /// Whether something would apply to workspaces that did not come from the source.
    pub fn reaches_others(&self) -> bool {
        self.notes.contains_key(&Section::Reach)
    }

    pub fn changes(&self) -> impl ExactSizeIterator<Item = String> {
        self.changes.iter().map(|change| printable(change))
    }

    fn write_missing(&self, f: &mut impl Write) -> fmt::Result {
        writeln!(
            f,
            "\nMissing values. Runs that need one are refused. Fill in this, for --secrets:"
        )?;
        for ((kind, owner), categories) in &self.missing {
            writeln!(f, "  {kind} {} {{", quote(&printable(owner)))?;
            for (category, keys) in categories {
                writeln!(f, "    {} {{", printable(category))?;
                keys.iter().try_for_each(|key| writeln!(f, "      {} = null", printable(key)))?;
                writeln!(f, "    }}")?;
            }
            writeln!(f, "  }}")?;
        }
        Ok(())
    }
}

/// All but the changes.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.missing.is_empty() {
            self.write_missing(f)?;
        }
        for (section, remarks) in &self.notes {
            writeln!(f, "\n{}:", section.heading())?;
            for (remark, subjects) in remarks {
                writeln!(f, "  - {}", printable(remark))?;
                if !subjects.is_empty() {
                    let subjects = Vec::from_iter(subjects.iter().map(|it| printable(it)));
                    writeln!(f, "      {}", subjects.join(", "))?;
                }
            }
        }
        Ok(())
    }
}
