//! What a run may reach. It starts from nothing.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Layers;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub layers: Layers,
    pub grants: Vec<Grant>,
    /// Directories that stay hidden even beneath a grant. This needs namespaces.
    pub hidden: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// Read and execute.
    Read,
    /// Read, and connect to the Unix sockets there.
    Socket,
    /// Read from and write to a device such as `/dev/null`.
    Device,
    Write,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// An absolute path outside the sandbox.
    pub source: PathBuf,
    /// Where the run sees the path, if that is elsewhere. This needs namespaces.
    pub seen_at: Option<PathBuf>,
    pub access: Access,
    /// Whether the unprivileged user counts as the path's owner, within the limits of `access`.
    pub as_owner: bool,
}

impl Grant {
    pub fn new(source: impl Into<PathBuf>, access: Access) -> Self {
        Self { source: source.into(), seen_at: None, access, as_owner: false }
    }

    #[must_use]
    pub fn seen_at(self, path: impl Into<PathBuf>) -> Self {
        Self { seen_at: Some(path.into()), ..self }
    }

    #[must_use]
    pub fn as_owner(self) -> Self {
        Self { as_owner: true, ..self }
    }

    pub(super) fn inside(&self) -> &Path {
        self.seen_at.as_deref().unwrap_or(&self.source)
    }
}

impl Policy {
    /// Whether files that the run creates can belong to someone else, root included.
    pub(super) fn writes_as_another_user(&self) -> bool {
        let lends_ownership = |grant: &Grant| grant.as_owner && grant.access == Access::Write;
        self.layers.user.is_some() && self.grants.iter().any(lends_ownership)
    }
}
