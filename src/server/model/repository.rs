//! The repository that a workspace follows, and what in it starts a run.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use crate::server::base::{ConnectionId, Failure, RepositoryId, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitSettings {
    pub repository: Option<RepositoryLink>,
    /// Globs and directories whose changes affect the workspace, besides what its modules use.
    pub trigger_patterns: Vec<String>,
    pub trigger_prefixes: Vec<String>,
    /// A pull request from a branch waits for consent, as one from a fork does.
    pub branches_need_consent: bool,
    /// The comment shows plans even if anyone can read the repository.
    pub plans_in_public_comments: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepositoryLink {
    pub connection: ConnectionId,
    /// The repository's path on its host, such as `OWNER/REPO`.
    pub identifier: String,
    /// If unset, the workspace follows the default branch.
    pub branch: Option<String>,
    pub submodules: bool,
}

impl RepositoryLink {
    /// The link to the default branch that a request's `vcs-repo` names. What it leaves out is `old`'s.
    pub fn named(
        token: Option<&str>,
        identifier: Option<&str>,
        old: Option<&Self>,
    ) -> Result<Self> {
        let connection = match token {
            Some(token) => ConnectionId::of_token(token),
            None => old.map(|old| old.connection.clone()),
        };
        let identifier = identifier.or(old.map(|old| old.identifier.as_str()));
        let (Some(connection), Some(identifier)) = (connection, identifier.map(str::to_owned))
        else {
            return Err(Failure::invalid(
                "`vcs-repo` needs the repository's `identifier`, and a connection's \
                 `oauth-token-id`, which begins with `ot-`",
            ));
        };
        Ok(Self { connection, identifier, branch: None, submodules: false })
    }

    pub fn id(&self) -> RepositoryId {
        RepositoryId::of(&self.connection, &self.identifier)
    }
}

impl GitSettings {
    /// Matches the paths, from the repository's root, that the patterns and prefixes name, and all
    /// beneath them.
    pub fn triggers(&self) -> Result<GlobSet, String> {
        let prefixes = self.trigger_prefixes.iter().map(|prefix| globset::escape(prefix));
        let mut set = GlobSetBuilder::new();
        for written in self.trigger_patterns.iter().cloned().chain(prefixes) {
            let pattern = written.trim_start_matches("./").trim_matches('/');
            let pattern = if matches!(pattern, "" | ".") { "**" } else { pattern };
            for pattern in [pattern, &format!("{pattern}/**")] {
                let glob = GlobBuilder::new(pattern).literal_separator(true).build();
                set.add(glob.map_err(|error| format!("`{written}`: {}", error.kind()))?);
            }
        }
        set.build().map_err(|error| error.kind().to_string())
    }
}
