//! What the server does with identities. Handlers and other features call only this.

mod keys;
mod mint;
mod rsa;

pub use keys::{IdentityKey, KeyChange, change_identity_keys, identity_keys};
pub use mint::{CLAIMS, add_identities, issuer_url};
