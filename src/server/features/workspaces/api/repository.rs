//! The attribute `vcs-repo` of a request.

use serde::{Deserialize, Deserializer};

use crate::server::base::Result;
use crate::server::http::jsonapi::named;
use crate::server::model::RepositoryLink;

/// A member that is left out keeps its value.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct VcsRepo {
    identifier: Option<String>,
    oauth_token_id: Option<String>,
    #[serde(deserialize_with = "named")]
    branch: Option<Option<String>>,
    ingress_submodules: Option<bool>,
}

/// Tells `null` from no attribute. Unlike `named`, it lets an unknown member be refused.
pub fn given<'de, D: Deserializer<'de>>(attribute: D) -> Result<Option<Option<VcsRepo>>, D::Error> {
    // pytfe sends `{}` with every workspace that it is not to connect.
    let asked = Option::<VcsRepo>::deserialize(attribute)?;
    Ok(Some(asked).filter(|asked| *asked != Some(VcsRepo::default())))
}

impl VcsRepo {
    pub fn over(&self, old: Option<&RepositoryLink>) -> Result<RepositoryLink> {
        Ok(RepositoryLink {
            branch: self.branch.clone().unwrap_or_else(|| old?.branch.clone()),
            submodules: self.ingress_submodules.unwrap_or(old.is_some_and(|old| old.submodules)),
            ..RepositoryLink::named(
                self.oauth_token_id.as_deref(),
                self.identifier.as_deref(),
                old,
            )?
        })
    }
}
