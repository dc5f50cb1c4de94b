//! An SSH key, as it is stored.

use serde::{Deserialize, Serialize};

use crate::server::base::{Sealed, SshKeyId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SshKey {
    pub id: SshKeyId,
    pub name: String,
    pub value: Sealed,
}
