//! A site's values, each under a key such as `pool.dev.memory`. None is secret.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::keys::kind_of;
use crate::problem::{Problem, Result};

pub const DEFAULT_POOL: &str = "default";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(BTreeMap<String, String>);

impl Values {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The values whose keys begin with `block` and a dot, by the rest of the key.
    pub fn under<'a>(&'a self, block: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let prefix = format!("{block}.");
        self.iter().filter_map(move |(key, value)| Some((key.strip_prefix(&prefix)?, value)))
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        kind_of(key)?.check(value).map_err(|wanted| {
            Problem::new(format!("`{key}` has a value that it does not take"))
                .hint(format!("give it {wanted}"))
        })?;
        self.0.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// Removes a key, or a block with all its keys. Returns whether there was one.
    pub fn unset(&mut self, key: &str) -> bool {
        let (count, prefix) = (self.0.len(), format!("{key}."));
        self.0.retain(|other, _| other != key && !other.starts_with(&prefix));
        self.0.len() < count
    }

    pub fn keys_that_differ<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let keys = self.iter().chain(other.iter()).map(|(key, _)| key);
        keys.filter(|key| self.get(key) != other.get(key)).collect()
    }

    pub fn driver(&self) -> &str {
        self.get("driver").unwrap_or(if self.get("image").is_some() {
            "docker"
        } else {
            "raw_exec"
        })
    }

    /// Whether one server keeps its data on its node.
    pub fn is_single(&self) -> bool {
        self.under("database").next().is_none()
    }

    pub fn pools(&self) -> BTreeSet<&str> {
        self.under("pool").filter_map(|(rest, _)| rest.split('.').next()).collect()
    }

    pub fn of_pool(&self, pool: &str, key: &str) -> Option<&str> {
        self.get(&format!("pool.{pool}.{key}"))
    }

    pub fn namespace_of(&self, pool: &str) -> &str {
        self.of_pool(pool, "namespace").unwrap_or_default()
    }

    /// Adds a pool, in a namespace that is named after the site's.
    pub fn add_pool(&mut self, pool: &str, site_namespace: &str) -> Result<()> {
        if self.of_pool(pool, "namespace").is_some() {
            return Ok(());
        }
        let suffix = if pool == DEFAULT_POOL { "agents" } else { pool };
        self.set(
            &format!("pool.{pool}.namespace"),
            &format!("{site_namespace}-{suffix}").replace('_', "-"),
        )
    }

    /// The environment variables that the values give the server.
    pub fn server_settings(&self) -> BTreeMap<&str, &str> {
        const STORAGE: [(&str, &str); 8] = [
            ("database.host", "TFE_DATABASE_HOST"),
            ("database.name", "TFE_DATABASE_NAME"),
            ("database.user", "TFE_DATABASE_USER"),
            ("database.parameters", "TFE_DATABASE_PARAMETERS"),
            ("bucket.name", "TFE_OBJECT_STORAGE_S3_BUCKET"),
            ("bucket.region", "TFE_OBJECT_STORAGE_S3_REGION"),
            ("bucket.endpoint", "TFE_OBJECT_STORAGE_S3_ENDPOINT"),
            ("bucket.instance_profile", "TFE_OBJECT_STORAGE_S3_USE_INSTANCE_PROFILE"),
        ];
        let storage = STORAGE.into_iter().filter_map(|(key, name)| Some((name, self.get(key)?)));
        self.under("server.settings").chain(storage).collect()
    }
}
