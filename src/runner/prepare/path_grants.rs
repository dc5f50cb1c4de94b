//! Collects the paths that a run may use beyond its own directories, and turns them into the
//! sandbox's policy.

use std::path::{Path, PathBuf};

use crate::problem::{Problem, Result};
use crate::runner::context::Context;
use crate::runner::settings::Settings;
use crate::runner::workdir::files::own_directory;
use crate::runner::workdir::{HOME, INPUTS, PRIVATE_TMPS, Workdir};
use crate::sandbox::{Access, Grant, Layers, Policy, system_grants};

pub struct PathGrants<'a> {
    context: Context<'a>,
    workdir: &'a Workdir,
    layers: Layers,
    grants: Vec<Grant>,
}

impl<'a> PathGrants<'a> {
    /// Starts from the system's programs and the operator's grants.
    pub fn new(context: Context<'a>, workdir: &'a Workdir, layers: Layers) -> Result<Self> {
        let mut grants = Self { context, workdir, layers, grants: system_grants() };
        for grant in &context.settings.grants {
            grants.link_into_home(&grant.source)?;
            grants.add(grant.clone());
        }
        Ok(grants)
    }

    pub fn allow_reading(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths.into_iter().filter(|path| path.exists()) {
            self.add(Grant::new(path, Access::Read));
        }
    }

    /// Lets the run execute `program`, and returns the path to start it by. That is a copy if file
    /// modes keep the run's user from the original.
    pub fn allow_running(&mut self, program: &Path) -> Result<PathBuf> {
        if self.layers.can_reach(program) {
            self.add(Grant::new(program, Access::Read));
            return Ok(program.to_owned());
        }
        let copies = Path::new(INPUTS).join("copies");
        own_directory(&self.workdir.real(&copies), 0o700)?;
        let copy = copies.join(program.file_name().unwrap_or_default());
        fs_err::copy(program, self.workdir.real(&copy))?;
        Ok(self.workdir.seen(copy))
    }

    /// Shows the run `file` in place of the system's `path`. This needs namespaces.
    pub fn replace(&mut self, path: PathBuf, file: PathBuf) {
        self.grants.retain(|grant| grant.source != path);
        self.grants.push(Grant::new(file, Access::Read).seen_at(path));
    }

    pub fn covers(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        !self.layers.confines_files() || self.grant_over(&path).is_some()
    }

    pub fn into_policy(mut self) -> Result<Policy> {
        let Settings { rescue_dir, task_secrets_dir, .. } = self.context.settings;
        let mut hidden = vec![self.context.settings.work_dir(), rescue_dir.clone()];
        hidden.extend(task_secrets_dir.clone());
        if self.layers.namespaces {
            for (name, path) in PRIVATE_TMPS {
                let is_granted = self.grant_over(Path::new(path)).is_some();
                // If `/tmp` is a link that a granted path leads through, it must stay a link.
                let is_needed_link = Path::new(path).is_symlink()
                    && self.grants.iter().any(|grant| grant.source.starts_with(path));
                if !is_granted && !is_needed_link {
                    self.grants.push(self.workdir.private_tmp(name, path)?);
                }
            }
        } else if self.layers.confines_files() {
            hidden.iter().try_for_each(|directory| self.check_exposure(directory))?;
        }
        self.grants.extend(self.workdir.grants());
        Ok(Policy { layers: self.layers, grants: self.grants, hidden })
    }

    /// Warns if a grant covers `directory`, and fails if that holds Nomad's secrets. Without
    /// namespaces, a directory cannot be hidden beneath a grant.
    fn check_exposure(&self, directory: &Path) -> Result<()> {
        let Some(grant) = directory.canonicalize().ok().and_then(|path| self.grant_over(&path))
        else {
            return Ok(());
        };
        let exposure = format!(
            "runs may read `{}`, which holds `{}`",
            grant.source.display(),
            directory.display()
        );
        if self.context.settings.task_secrets_dir.as_deref() == Some(directory) {
            return Err(Problem::new(exposure)
                .hint("grant a narrower path, or move Nomad's data directory"));
        }
        self.context.log.line(&format!("warning: {exposure}"));
        Ok(())
    }

    fn grant_over(&self, resolved: &Path) -> Option<&Grant> {
        let above = |grant: &&Grant| {
            grant.source.canonicalize().is_ok_and(|source| resolved.starts_with(source))
        };
        self.grants.iter().find(above)
    }

    fn add(&mut self, grant: Grant) {
        if !self.layers.can_reach(&grant.source) {
            self.context.log.line(&format!(
                "warning: file modes keep the run's user out of `{}`; open them, or set OUTRIDER_RUN_AS",
                grant.source.display()
            ));
        }
        self.grants.push(grant.as_owner());
    }

    /// Links a grant such as `~/.aws` into the run's own home, where tools look for it.
    fn link_into_home(&self, granted: &Path) -> Result<()> {
        let home = self.context.settings.operator_home.as_deref();
        let Some(relative) = home.and_then(|home| granted.strip_prefix(home).ok()) else {
            return Ok(());
        };
        let link = self.workdir.real(HOME).join(relative);
        let beneath_a_link = link.ancestors().take(relative.iter().count()).any(Path::is_symlink);
        if beneath_a_link || link.exists() || relative.iter().any(|part| part == "..") {
            return Ok(());
        }
        link.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        Ok(fs_err::os::unix::fs::symlink(granted, link)?)
    }
}
