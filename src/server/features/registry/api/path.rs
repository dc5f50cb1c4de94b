//! How a route's path names a module.

use serde::Deserialize;

use crate::server::base::{Context, ModuleId, ORGANIZATION, Result};
use crate::server::features::registry::service::{self, Entry};

/// The parameters of every route that leads to a module. One that a route lacks is empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModulePath {
    module: Option<ModuleId>,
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
        match &self.module {
            Some(id) => service::get_module(context, id).await,
            None => {
                service::find_module(context, self.namespace(), &self.name, &self.provider).await
            }
        }
    }
}
