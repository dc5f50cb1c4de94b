//! A user: a name with rights on workspaces.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rights::Rights;
use crate::server::base::UserId;

pub const BUILT_IN_NAME: &str = "admin";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    pub id: UserId,
    pub name: String,
    pub created_at: Timestamp,
    /// An operator has every right on every workspace, and manages the server.
    pub operator: bool,
    pub suspended: bool,
    pub rights: Rights,
    /// For a user of single sign-on: none of their tokens works after this, until they sign in again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vouched_until: Option<Timestamp>,
}

impl User {
    pub fn new(name: String) -> Self {
        Self {
            id: UserId::random(),
            name,
            created_at: Timestamp::now(),
            operator: false,
            suspended: false,
            rights: Rights::default(),
            vouched_until: None,
        }
    }

    /// Whether this is the operator whose token the server makes by itself.
    pub fn is_built_in(&self) -> bool {
        self.name == BUILT_IN_NAME
    }
}
