//! An SSH key as the API shows it, which is never with its value.

use super::records::SshKey;
use crate::server::http::jsonapi::{NameOnly, Resource};

pub fn key_resource(key: &SshKey) -> Resource<NameOnly> {
    Resource::new("ssh-keys", &key.id, NameOnly { name: key.name.clone() })
}
