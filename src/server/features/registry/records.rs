//! Modules and their versions, as they are stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::server::base::{Actor, BlobId, ModuleId, ModuleVersionId};
use crate::server::model::RepositoryLink;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    pub id: ModuleId,
    pub name: String,
    pub provider: String,
    pub created_at: Timestamp,
    pub source: Option<TagSource>,
    /// The numbers of the published versions that were deleted, which their tags do not bring back.
    pub withdrawn: BTreeSet<String>,
}

/// The tags that are published as a module's versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TagSource {
    pub repository: RepositoryLink,
    /// Where the module is in the repository. It is empty for the root.
    pub directory: String,
    /// What a tag has before its version, besides a `v`.
    pub prefix: String,
}

impl Module {
    /// `NAME/PROVIDER`, as it was written.
    pub fn title(&self) -> String {
        format!("{}/{}", self.name, self.provider)
    }

    pub fn address(&self) -> String {
        address_of(&self.name, &self.provider)
    }
}

/// What a module is looked up by. A source may spell it in any case.
pub fn address_of(name: &str, provider: &str) -> String {
    format!("{name}/{provider}").to_ascii_lowercase()
}

/// What a version is looked up by. Build metadata is left out, since no constraint can tell it apart.
pub fn number_of(version: &str) -> &str {
    version.split('+').next().unwrap_or(version).trim_start_matches('v')
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub id: ModuleVersionId,
    pub module: ModuleId,
    /// A semantic version.
    pub version: String,
    /// The commit that the publisher names as its origin.
    pub commit: Option<String>,
    pub created_at: Timestamp,
    pub created_by: Actor,
    /// Set once, when the version is published.
    pub package: Option<Package>,
    /// Why the last attempt to publish it was refused.
    pub error: Option<String>,
}

impl Version {
    pub fn number(&self) -> &str {
        number_of(&self.version)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Package {
    pub archive: BlobId,
    /// The SHA-256 of the files' paths and contents.
    pub digest: String,
    pub published_at: Timestamp,
}

/// What a version says about itself.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manual {
    pub readme: String,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    /// The type and the default are the text that the module has for them.
    #[serde(rename = "type")]
    pub kind: String,
    pub default: Option<String>,
    pub description: String,
    pub required: bool,
    pub sensitive: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub description: String,
}

/// A version that a run has fetched, by [`address_of`] and [`number_of`].
pub type Use = (String, String);
