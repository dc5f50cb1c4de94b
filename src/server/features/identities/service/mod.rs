//! Keeps the issuer's signing keys, and signs identity tokens for jobs with them.

mod keys;
mod mint;
mod rsa;
mod subject;

pub use keys::{IdentityKey, KeyChange, change_identity_keys, identity_keys, rotate_on_schedule};
pub use mint::{CLAIMS, add_identities, issuer_url};
pub use subject::{NewNames, refuse_new_subject};
