//! Reads the submitted folder and the caller's environment as the stock CLI would.

use std::path::{Component, Path, PathBuf};

use super::local_state;
use super::target::Target;
use crate::cli::connect::Defaults;
use crate::cli::inherited_flags::InheritedFlags;
use crate::client::{Api, Resource};
use crate::folder::Module;
use crate::problem::{Problem, Result};
use crate::protocol::Variable;

/// The submitted folder, as far as it can be read before the workspace's engine and working
/// directory are known.
#[derive(Default)]
pub struct Submitted {
    directory: PathBuf,
    readings: Vec<Module>,
    /// A validation reads no state, so any workspace will do for it.
    only_validates: bool,
}

impl Submitted {
    pub fn read(directory: &Path, only_validates: bool) -> Result<Self> {
        if !directory.is_dir() {
            return Err(Problem::new(format!("`{}` is not a directory", directory.display()))
                .hint("name the folder that holds the .tf files"));
        }
        let readings = Module::readings(directory, None)?;
        Ok(Self { directory: directory.to_owned(), readings, only_validates })
    }

    fn target(&self) -> Option<Target<'_>> {
        self.readings.iter().find_map(Target::of)
    }

    pub fn defaults(&self) -> Defaults {
        self.target().map(Target::defaults).unwrap_or_default()
    }

    pub fn workspace_name(&self, given: Option<&str>) -> Result<Option<String>> {
        self.target().map_or(Ok(given.map(str::to_owned)), |target| target.workspace(given))
    }

    /// Refuses a workspace that the folder is not for, if that shows without asking the server.
    pub fn choose_workspace(&self, given: Option<&str>) -> Result<String> {
        if let (Some(target), None) = (self.target(), given) {
            target.check_against_init()?;
        }
        let name = self.workspace_name(given)?.ok_or_else(|| {
            Problem::new("no workspace is named")
                .hint("pass --workspace, set TF_WORKSPACE, or name it in a `cloud` block")
        })?;
        if let (Some(target), [_]) = (self.target(), &self.readings[..])
            && !self.only_validates
        {
            target.check_name(&name)?;
        }
        Ok(name)
    }

    /// Finds the run's root module, and checks its block against `workspace`, which was found by
    /// `name`.
    pub async fn root_module(
        self,
        api: &Api,
        name: &str,
        workspace: &Resource,
    ) -> Result<RootModule> {
        let top = fs_err::canonicalize(&self.directory)?;
        let working_directory = workspace.text("working-directory");
        let directory = upload_root(&top, working_directory).join(working_directory);
        let engine = serde_json::from_value(workspace.attributes["engine"].clone()).ok();
        let root = RootModule { readings: Module::readings(&directory, engine)?, top };
        for target in root.targets().filter(|_| !self.only_validates) {
            target.check_name(name)?;
            target.check_workspace(api, workspace).await?;
        }
        Ok(root)
    }
}

pub struct RootModule {
    /// The module as each possible engine reads it. Empty if the working directory is missing,
    /// which the run itself reports.
    readings: Vec<Module>,
    top: PathBuf,
}

impl RootModule {
    fn targets(&self) -> impl Iterator<Item = Target<'_>> {
        self.readings.iter().filter_map(Target::of)
    }

    /// Refuses a run that may apply if its block names another server and the workspace has no
    /// state here. Otherwise such a block only causes a warning.
    pub async fn check_server(
        &self,
        api: &Api,
        workspace: &Resource,
        own_url: &str,
        may_apply: bool,
    ) -> Result<()> {
        let Some(conflict) =
            self.targets().find_map(|target| target.other_destination(api, own_url))
        else {
            return Ok(());
        };
        let name = workspace.text("name");
        if may_apply && local_state::newest(api, workspace).await?.is_none() {
            return Err(Problem::new(format!(
                "{conflict}, where `{name}` has no state, so the run could build everything again"
            ))
            .hint("nothing was run; move the state in, or replace the block in an override file; if the two are one server, say so with a `host` block in the CLI configuration"));
        }
        tracing::warn!("{conflict}; the run uses only the state that `{name}` has here");
        Ok(())
    }

    pub async fn check_for_state(&self, api: &Api, workspace: &Resource) -> Result<()> {
        for module in &self.readings {
            local_state::check(api, workspace, module, &self.top).await?;
        }
        Ok(())
    }

    /// The flags in `TF_CLI_ARGS*` for `commands`, with `TF_VAR_*` as the variables of lowest
    /// precedence.
    pub fn inherited(&self, commands: &[&str]) -> Result<InheritedFlags> {
        let Some(module) = self.readings.last() else { return Ok(InheritedFlags::default()) };
        let mut inherited = InheritedFlags::read(module, commands, |_| false)?;
        if inherited.options.parallelism.is_some() {
            tracing::warn!(
                "-parallelism in TF_CLI_ARGS* has no effect here; give the workspace TFE_PARALLELISM"
            );
        }
        inherited.variables.splice(..0, from_environment(module)?);
        Ok(inherited)
    }
}

/// The caller's `TF_VAR_*`, except those that the module's `.tfvars` files set. The engine prefers
/// those files to `TF_VAR_*`, but a run's variables would override them.
fn from_environment(module: &Module) -> Result<Vec<Variable>> {
    let mut variables = module.variables_in_environment()?;
    if !variables.is_empty() {
        let in_files = module.set_in_files()?;
        variables.retain(|variable| !in_files.contains(&variable.key));
    }
    Ok(variables)
}

/// The folder to upload. If `directory` is the workspace's working directory itself, this is the
/// root above it, since the configuration often uses modules from there.
pub(super) fn upload_root(directory: &Path, working_directory: &str) -> PathBuf {
    let parts = Path::new(working_directory).components();
    let suffix: PathBuf = parts.filter(|part| matches!(part, Component::Normal(_))).collect();
    let is_inside = !directory.join(&suffix).is_dir() && directory.ends_with(&suffix);
    let above = directory.ancestors().nth(suffix.components().count());
    above.filter(|_| is_inside).unwrap_or(directory).to_owned()
}
