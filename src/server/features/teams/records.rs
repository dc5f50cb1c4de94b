//! A user's membership of a team.

use serde::Serialize;

use crate::server::model::User;

pub struct Member {
    pub user: User,
    pub source: MemberSource,
}

/// What made a membership.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MemberSource {
    Person,
    /// A group of an identity provider.
    Group,
}

impl MemberSource {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Person => "person",
            Self::Group => "group",
        }
    }
}
