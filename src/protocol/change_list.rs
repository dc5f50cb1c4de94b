//! What a plan does to each resource, without any value.

use serde::{Deserialize, Serialize};

use super::EngineKind;

pub(crate) const MAX_LISTED_CHANGES: usize = 10_000;
pub(crate) const MAX_CHANGE_LIST_BYTES: usize = 16 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ChangeList {
    /// The engine that made the plan.
    pub engine: Option<Release>,
    pub changes: Vec<ListedChange>,
    /// How many changes the list leaves out.
    pub left_out: usize,
    /// The list is surely that of the plan which would be applied: run code could not change it.
    #[serde(default)]
    pub is_sealed: bool,
}

#[cfg(feature = "server")]
impl ChangeList {
    /// Whether something is destroyed or replaced. What is left out, or has an unknown verb, may be,
    /// and so may anything in a list that run code could have changed.
    pub fn may_destroy(&self) -> bool {
        const HARMLESS: [&str; 8] =
            ["create", "read", "update", "import", "move", "forget", "invoke", "defer"];
        !self.is_sealed
            || self.left_out > 0
            || self.changes.iter().any(|it| !HARMLESS.contains(&it.action.as_str()))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ListedChange {
    /// A verb, such as `create` or `forget`.
    pub action: String,
    /// The resource's address as the engine prints it, masked like the log.
    pub address: String,
}

/// A minor release of an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Release {
    pub kind: EngineKind,
    pub version: (u64, u64),
}

impl Release {
    pub fn parse(kind: EngineKind, version: &str) -> Option<Self> {
        let version = semver::Version::parse(version).ok()?;
        Some(Self { kind, version: (version.major, version.minor) })
    }

    /// Whether a CLI of this release can render a plan that `engine` made. A CLI omits, or crashes
    /// on, changes that only a newer or another engine can plan.
    #[cfg(feature = "server")]
    pub fn can_draw_plans_of(self, engine: Self) -> bool {
        self.kind == engine.kind && self.version >= engine.version
    }
}
