//! What the policies found in a plan. An agent uploads this document, already masked.

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) const MAX_FINDINGS_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub sets: Vec<SetFindings>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SetFindings {
    pub name: String,
    pub version: Option<u64>,
    pub overridable: bool,
    pub policies: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Finding {
    pub name: String,
    pub description: String,
    pub enforcement_level: Level,
    pub status: FindingStatus,
    /// What the query gave, or the error. Each is one line.
    pub messages: Vec<String>,
    /// How many more messages there are.
    pub left_out: usize,
}

/// What follows when a policy has messages.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Level {
    Advisory,
    Mandatory,
    /// The plan needs approvals. Terraform Enterprise has no such level.
    Approval,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FindingStatus {
    Passed,
    Failed,
    Errored,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Counts {
    pub passed: usize,
    pub advisory_failed: usize,
    pub mandatory_failed: usize,
    pub needs_approval: usize,
    pub errored: usize,
}

impl Counts {
    fn of<'a>(findings: impl Iterator<Item = &'a Finding>) -> Self {
        let mut counts = Self::default();
        for finding in findings {
            *match (finding.status, finding.enforcement_level) {
                (FindingStatus::Passed, _) => &mut counts.passed,
                (FindingStatus::Errored, _) => &mut counts.errored,
                (_, Level::Advisory) => &mut counts.advisory_failed,
                (_, Level::Mandatory) => &mut counts.mandatory_failed,
                (_, Level::Approval) => &mut counts.needs_approval,
            } += 1;
        }
        counts
    }

    /// Whether the plan must not be applied. An error counts at any level, since nobody knows what
    /// that policy would have said.
    pub fn blocks(self) -> bool {
        self.mandatory_failed + self.errored > 0
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed", self.passed)?;
        let others = [
            (self.mandatory_failed, "failed"),
            (self.errored, "errored"),
            (self.needs_approval, "asked for approval"),
            (self.advisory_failed, "warned"),
        ];
        let mut others = others.into_iter().filter(|(count, _)| *count > 0);
        others.try_for_each(|(count, word)| write!(f, ", {count} {word}"))
    }
}

impl Finding {
    pub fn word(&self) -> &'static str {
        match (self.status, self.enforcement_level) {
            (FindingStatus::Passed, _) => "passed",
            (FindingStatus::Errored, _) => "errored",
            (_, Level::Advisory) => "warned",
            (_, Level::Mandatory) => "failed",
            (_, Level::Approval) => "asked for approval",
        }
    }
}

impl SetFindings {
    #[cfg(feature = "server")]
    pub fn counts(&self) -> Counts {
        Counts::of(self.policies.iter())
    }

    pub fn title(&self) -> String {
        let version = self.version.map(|number| format!(", version {number}"));
        format!("{}{}", self.name, version.unwrap_or_default())
    }
}

impl Findings {
    pub fn counts(&self) -> Counts {
        Counts::of(self.sets.iter().flat_map(|set| &set.policies))
    }

    /// The findings as a terminal shows them. A policy that passed is only counted.
    pub fn text(&self) -> String {
        let mut text = format!("Policies: {}\n", self.counts());
        for set in &self.sets {
            for it in set.policies.iter().filter(|it| it.status != FindingStatus::Passed) {
                text += &format!("\n  {} {} (set {})\n", it.name, it.word(), set.title());
                if !it.description.is_empty() {
                    text += &format!("  {}\n", it.description);
                }
                text.extend(it.messages.iter().map(|message| format!("    - {message}\n")));
                if it.left_out > 0 {
                    text += &format!("    - and {} more\n", it.left_out);
                }
            }
        }
        text
    }
}
