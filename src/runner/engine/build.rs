//! An engine's kind, version and platform, and what that version can do.

use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::cache::KnownVersion;
use crate::problem::{Problem, Result};
use crate::protocol::EngineKind;

/// What an apply must share with its plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub kind: EngineKind,
    pub version: String,
    pub platform: String,
}

impl Build {
    /// Reads what `terraform version` prints.
    pub fn parse(output: &str) -> Result<Self> {
        let named = |line: &str| {
            [EngineKind::Terraform, EngineKind::Tofu].into_iter().find_map(|kind| {
                Some((kind, line.strip_prefix(&format!("{kind} v"))?.trim().to_owned()))
            })
        };
        let (kind, version) = output.lines().find_map(named).ok_or_else(|| {
            Problem::new("its `version` command names neither Terraform nor OpenTofu")
        })?;
        let platform = output.lines().find_map(|line| line.strip_prefix("on "));
        Ok(Self {
            kind,
            version,
            platform: platform.unwrap_or(std::env::consts::ARCH).trim().to_owned(),
        })
    }

    pub fn recall(note: Option<&KnownVersion>) -> Option<Self> {
        Self::parse(&note?.recall()?).ok()
    }

    pub fn parse_and_remember(output: &str, note: Option<KnownVersion>) -> Result<Self> {
        Self::parse(output).inspect(|_| note.iter().for_each(|note| note.remember(output)))
    }

    /// Whether variables can appear in module sources, so that `get` and `init` need them.
    pub fn evaluates_variables_early(&self) -> bool {
        self.is_at_least(EngineKind::Terraform, (1, 15))
            || self.is_at_least(EngineKind::Tofu, (1, 8))
    }

    /// Whether the apply reads the `.tfvars` files again, and fails where the plan had overruled them.
    pub fn rereads_variables_at_apply(&self) -> bool {
        self.is_at_least(EngineKind::Tofu, (1, 11))
    }

    pub fn can_exclude(&self) -> bool {
        self.is_at_least(EngineKind::Tofu, (1, 9))
    }

    /// Whether the `s3` backend takes `shared_credentials_files`, and prefers a profile to the environment.
    pub fn has_current_s3_backend(&self) -> bool {
        self.is_at_least(self.kind, (1, 6))
    }

    /// Whether the engine skips repeated schema calls to a provider that declares them optional.
    pub fn asks_for_schemas_once(&self) -> bool {
        self.is_at_least(self.kind, (1, 6))
    }

    fn is_at_least(&self, kind: EngineKind, release: (u64, u64)) -> bool {
        self.kind == kind
            && Version::parse(&self.version)
                .is_ok_and(|version| (version.major, version.minor) >= release)
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} v{} on {}", self.kind, self.version, self.platform)
    }
}
