//! Ids are checked once, at the edge. After that they are safe in a path, a URL or a header.

use rand::distr::{Alphanumeric, SampleString};

const MAX_ID_LENGTH: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("an id has 1 to {MAX_ID_LENGTH} letters, digits, `-` or `_`")]
pub struct BadId;

/// Checks an id's length and characters, but not its prefix, since other control planes choose
/// their own.
pub fn check_id(text: &str) -> Result<(), BadId> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    let valid = (1..=MAX_ID_LENGTH).contains(&text.len()) && text.bytes().all(allowed);
    valid.then_some(()).ok_or(BadId)
}

pub fn random_id(prefix: &str) -> String {
    format!("{prefix}-{}", Alphanumeric.sample_string(&mut rand::rng(), 16))
}

/// Declares an id type whose generated values begin with `$prefix-`.
macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn random() -> Self {
                Self($crate::protocol::random_id($prefix))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::protocol::BadId;
            fn try_from(text: String) -> Result<Self, Self::Error> {
                $crate::protocol::check_id(&text).map(|()| Self(text))
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::protocol::BadId;
            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.to_owned().try_into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}
#[cfg(feature = "server")]
pub(crate) use id_type;

id_type!(RunId, "run");
id_type!(WorkspaceId, "ws");
id_type!(AgentId, "agent");
id_type!(
    /// One attempt at one phase of a run. A retried plan is a new job.
    JobId,
    "job"
);
