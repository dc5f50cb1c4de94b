//! The server and the workspace that a folder's `cloud` block or `backend "remote"` leads to.

use url::Url;

use crate::cli::connect::Defaults;
use crate::cli_config::comparable;
use crate::client::{Api, DEFAULT_HOST, Resource, addresses_of};
use crate::folder::{Backend, DEFAULT_WORKSPACE, Module, Tag, workspace_on_record};
use crate::problem::{Explain, Problem, Result};

const WRONG_TARGET_HINT: &str =
    "nothing was run; submit it to where the block leads, or replace the block in an override file";

/// A module with its `cloud` block or `backend "remote"`.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    module: &'a Module,
    block: &'a Backend,
}

impl<'a> Target<'a> {
    pub fn of(module: &'a Module) -> Option<Self> {
        Some(Self { module, block: module.backend.as_ref().filter(|block| block.is_remote())? })
    }

    fn is_cloud(self) -> bool {
        self.block.kind == "cloud"
    }

    fn literal_setting(self, name: &str) -> Option<&'a str> {
        self.block.setting(name).ok().flatten()
    }

    fn organization(self) -> Option<String> {
        let from_environment = || {
            let name = std::env::var("TF_CLOUD_ORGANIZATION").ok();
            name.filter(|name| self.is_cloud() && !name.is_empty())
        };
        self.block.setting("organization").ok()?.map(str::to_owned).or_else(from_environment)
    }

    pub fn defaults(self) -> Defaults {
        Defaults {
            hostname: self.literal_setting("hostname").map(str::to_owned),
            organization: self.organization(),
            token: self.literal_setting("token").map(|token| (token.into(), self.block.title())),
            is_optional: false,
        }
    }

    /// The workspace's name on the server. `given` is from `--workspace` or `TF_WORKSPACE`.
    pub fn workspace(self, given: Option<&str>) -> Result<Option<String>> {
        if let Some(name) = self.literal_setting("name") {
            // With `backend "remote"`, the engine knows its one workspace as `default`.
            let given = given.filter(|given| self.is_cloud() || *given != DEFAULT_WORKSPACE);
            return Ok(Some(given.unwrap_or(name).to_owned()));
        }
        let prefix = self.literal_setting("prefix");
        let selected = match given {
            Some(given) => Some(given.to_owned()),
            None if prefix.is_none() && self.block.tags.is_none() => None,
            None => {
                workspace_on_record(&self.module.directory)?.filter(|it| it != DEFAULT_WORKSPACE)
            }
        };
        let prefix = prefix.unwrap_or_default();
        Ok(selected
            .map(|name| if name.starts_with(prefix) { name } else { format!("{prefix}{name}") }))
    }

    /// Fails if `terraform init` recorded other settings than the block has. That matters only when
    /// the block alone names the workspace.
    pub fn check_against_init(self) -> Result<()> {
        let hint = "nothing was run; run `terraform init -reconfigure`, or pass --workspace";
        self.block.check_against_init().hint(hint)
    }

    /// Fails if the block is for another workspace. Names that differ only in case are left to
    /// [`Self::check_workspace`].
    pub fn check_name(self, workspace: &str) -> Result<()> {
        let title = self.block.title();
        let other = self.literal_setting("name").filter(|own| !own.eq_ignore_ascii_case(workspace));
        let conflict = if let Some(own) = other {
            format!(
                "{title} names the workspace `{own}`, and --workspace or TF_WORKSPACE names `{workspace}`"
            )
        } else if let Some(prefix) =
            self.literal_setting("prefix").filter(|it| !workspace.starts_with(it))
        {
            format!(
                "{title} is for workspaces that begin with `{prefix}`, and not for `{workspace}`"
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(conflict).hint(WRONG_TARGET_HINT))
    }

    pub async fn check_workspace(self, api: &Api, workspace: &Resource) -> Result<()> {
        for name in ["hostname", "organization", "name", "prefix"] {
            if let Err(problem) = self.block.setting(name) {
                tracing::warn!("{problem}, so it is not compared with where this run goes");
            }
        }
        // A server may hold a pair of workspaces whose names differ only in case.
        if let Some(own) = self.literal_setting("name").filter(|own| *own != workspace.text("name"))
            && api.workspace(own).await?.id != workspace.id
        {
            let (title, other) = (self.block.title(), workspace.text("name"));
            let conflict = format!("{title} names the workspace `{own}`, and not `{other}`");
            return Err(Problem::new(conflict).hint(WRONG_TARGET_HINT));
        }
        let Some(tags) = self.block.tags.as_ref().filter(|tags| !tags.is_empty()) else {
            return Ok(());
        };
        let bindings = api.list(&["workspaces", &workspace.id, "tag-bindings"], &[]).await?;
        let names = workspace.attributes["tag-names"].as_array().cloned().unwrap_or_default();
        let has = |Tag { key, value }: &Tag| {
            let value = value.as_deref().filter(|value| !value.is_empty());
            let is_bound = |it: &Resource| {
                it.text("key") == key && value.is_none_or(|value| it.text("value") == value)
            };
            bindings.iter().any(is_bound) || (value.is_none() && names.iter().any(|it| it == key))
        };
        let Some(Tag { key, value }) = tags.iter().find(|tag| !has(tag)) else { return Ok(()) };
        let value = value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
        Err(Problem::new(format!(
            "{} is for workspaces with the tag `{key}{value}`, which `{}` lacks",
            self.block.title(),
            workspace.text("name")
        ))
        .hint("nothing was run; choose another workspace, or tag this one"))
    }

    /// Describes the conflict if the block names another server or organization than the run's. A
    /// server may have several addresses, so `own_url` is a URL that it issued under its public
    /// name.
    pub fn other_destination(self, api: &Api, own_url: &str) -> Option<String> {
        let title = self.block.title();
        self.other_host(api, own_url).or_else(|| {
            let own = self.organization().filter(|own| *own != api.organization)?;
            let ours = &api.organization;
            Some(format!("{title} leads to the organization `{own}`, and this run's is `{ours}`"))
        })
    }

    fn other_host(self, api: &Api, own_url: &str) -> Option<String> {
        let hostname = self.literal_setting("hostname").map(comparable)?;
        let host_of = |url: &str| Some(comparable(Url::parse(url).ok()?.authority()));
        let ours = [host_of(&api.address), host_of(own_url)];
        let configured = addresses_of(&hostname);
        let mut theirs = configured.iter().filter_map(|it| host_of(it)).chain([hostname.clone()]);
        if theirs.any(|host| ours.contains(&Some(host))) {
            return None;
        }
        let conflict = format!(
            "{} leads to the host `{hostname}`, and this run's server is {}",
            self.block.title(),
            api.address
        );
        if hostname != DEFAULT_HOST {
            return Some(conflict);
        }
        // Every Outrider server answers to `DEFAULT_HOST`, so that name is no conflict.
        if let Some(other) = configured.first() {
            tracing::warn!("{conflict}, while the CLI configuration has that host at {other}");
        }
        None
    }
}
