//! The ids by which records refer to each other. Those that agents see too are in `protocol`.

use crate::protocol::id_type;

id_type!(ApprovalRuleId, "aprule");
id_type!(ConfigurationId, "cv");
id_type!(StateVersionId, "sv");
id_type!(SshKeyId, "sshkey");
id_type!(UserId, "user");
id_type!(TokenId, "at");
id_type!(PoolId, "apool");
id_type!(BlobId, "blob");
id_type!(ProjectId, "prj");
id_type!(TeamId, "team");
id_type!(GrantId, "grant");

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
