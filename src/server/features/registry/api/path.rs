//! How a route's path names a module.

use serde::Deserialize;

use crate::server::base::{Context, ORGANIZATION, Result};
use crate::server::features::registry::service::{self, Entry};

/// The parameters of every route that leads to a module. One that a route lacks is empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModulePath {
    pub org: String,
    namespace: Option<String>,
    pub name: String,
    pub provider: String,
    pub version: String,
}

impl ModulePath {
    /// The older routes name only the organization, which the guard has checked.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(ORGANIZATION)
    }

    pub async fn find(&self, context: &Context) -> Result<Entry> {
        service::find_module(context, self.namespace(), &self.name, &self.provider).await
    }
}
