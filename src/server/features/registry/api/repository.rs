//! The attribute `vcs-repo` of a request about a module.

use serde::{Deserialize, Deserializer};

use crate::server::base::Result;
use crate::server::features::registry::records::TagSource;
use crate::server::model::RepositoryLink;

/// A member that is left out keeps its value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct VcsRepo {
    identifier: Option<String>,
    oauth_token_id: Option<String>,
    #[serde(alias = "source_directory")]
    source_directory: Option<String>,
    #[serde(alias = "tag_prefix")]
    tag_prefix: Option<String>,
}

/// Tells `null` from no attribute.
pub fn given<'de, D: Deserializer<'de>>(attribute: D) -> Result<Option<Option<VcsRepo>>, D::Error> {
    Option::deserialize(attribute).map(Some)
}

impl VcsRepo {
    pub fn over(self, old: Option<&TagSource>) -> Result<TagSource> {
        let link = old.map(|old| &old.repository);
        let repository = RepositoryLink::named(
            self.oauth_token_id.as_deref(),
            self.identifier.as_deref(),
            link,
        )?;
        let or_old =
            |new: Option<String>, old: Option<&String>| new.or(old.cloned()).unwrap_or_default();
        let directory = or_old(self.source_directory, old.map(|old| &old.directory));
        let directory = directory.trim_start_matches("./").trim_matches('/');
        Ok(TagSource {
            repository,
            directory: if directory == "." { String::new() } else { directory.to_owned() },
            prefix: or_old(self.tag_prefix, old.map(|old| &old.prefix)),
        })
    }
}

/// The name and the provider in a repository's name of the form `terraform-PROVIDER-NAME`.
pub fn conventional_names(source: &TagSource) -> Option<(&str, &str)> {
    let repository = source.repository.identifier.rsplit('/').next()?.trim_end_matches(".git");
    let (provider, name) = repository.strip_prefix("terraform-")?.split_once('-')?;
    Some((name, provider))
}
