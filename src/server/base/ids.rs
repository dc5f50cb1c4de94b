//! The ids by which records refer to each other. Those that agents see too are in `protocol`.

use super::signing::fingerprint;
use crate::protocol::id_type;

id_type!(ApprovalRuleId, "aprule");
id_type!(ConfigurationId, "cv");
id_type!(StateVersionId, "sv");
id_type!(SshKeyId, "sshkey");
id_type!(ConnectionId, "oc");
id_type!(RepositoryId, "repo");
id_type!(ModuleId, "mod");
id_type!(ModuleVersionId, "modver");
id_type!(UpdateId, "upd");
id_type!(UserId, "user");
id_type!(TokenId, "at");
id_type!(PolicyVersionId, "polsetver");
id_type!(PoolId, "apool");
id_type!(BlobId, "blob");
id_type!(ProjectId, "prj");
id_type!(TeamId, "team");
id_type!(GrantId, "grant");

/// Terraform Enterprise's API names a Git connection by its token, whose id differs only in its prefix.
impl ConnectionId {
    pub fn token_id(&self) -> String {
        self.0.replacen("oc-", "ot-", 1)
    }

    pub fn of_token(id: &str) -> Option<Self> {
        format!("oc-{}", id.strip_prefix("ot-")?).parse().ok()
    }
}

impl RepositoryId {
    /// The id follows from what a workspace's settings hold, so that they need no second copy.
    pub fn of(connection: &ConnectionId, identifier: &str) -> Self {
        Self(format!("repo-{:.24}", fingerprint(&format!("{connection} {identifier}"))))
    }
}

/// The default id is that of the default project.
impl Default for ProjectId {
    fn default() -> Self {
        Self("prj-default".to_owned())
    }
}

/// The default id is that of the default pool.
impl Default for PoolId {
    fn default() -> Self {
        Self("apool-default".to_owned())
    }
}
