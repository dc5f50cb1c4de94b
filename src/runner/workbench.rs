//! What a step may use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::context::Context;
use super::engine::Engine;
use super::environment::{Environment, Variables};
use super::root_module::RootModule;
use super::session::{Command, Session};
use super::snapshot::Manifest;
use super::state::LiveState;
use super::stopwatch::Stopwatch;
use super::workdir::files::{blocking, open_directory};
use super::workdir::{CONFIG, Removal, Scratch, Workdir};
use crate::cache::Cache;
use crate::egress::Egress;
use crate::problem::{Explain, Result};
use crate::providers::{Installation, Offer};

/// Everything that a job's steps work with: its sandbox, files, environment and engine.
pub struct Workbench<'a> {
    pub context: Context<'a>,
    pub session: Session<'a>,
    /// The run's way to the network, if the job has rules for that.
    pub egress: Option<Egress>,
    pub has_reported_network: bool,
    pub stopwatch: &'a Stopwatch,
    pub environment: Environment,
    /// Variables for the providers that start behind a relay, and not for the engine.
    pub provider_tuning: Variables,
    pub manifest: Manifest,
    pub hooks: Hooks,
    /// The engine's state file. Absent unless the agent carries the state.
    pub state: Option<LiveState>,
    /// The engine, as the run sees it.
    pub program: PathBuf,
    /// The provider relay, which is this binary, if the run can start it.
    pub relay: Option<PathBuf>,
    /// Terragrunt, as the run sees it, if this job is to start it.
    pub terragrunt: Option<PathBuf>,
    /// The `-var-file` flags.
    pub variable_flags: Vec<String>,
    /// The `-var-file` flags for the variables that the apply of a saved plan needs again.
    pub apply_variable_flags: Vec<String>,
    pub cache: Cache,
    pub installation: Installation,
    /// `offer` and `_engine` keep the run's providers and engine from being evicted from the cache.
    pub offer: Option<Offer>,
    pub _engine: Engine,
    pub workdir: Workdir,
    /// A directory that the run cannot see, for downloads and for files that wait to be uploaded.
    pub private: Scratch,
}

impl Workbench<'_> {
    /// The root module's directory, as the agent sees it. Fails if run code has swapped it for a
    /// link.
    pub fn module_dir(&self) -> Result<PathBuf> {
        let relative = Path::new(CONFIG).join(&self.manifest.module_dir);
        open_directory(self.workdir.root(), &relative)
            .explain("the run has removed or replaced its own working directory")?;
        Ok(self.workdir.real(relative))
    }

    /// Reads the root module as it is now.
    pub async fn root_module(&self) -> Result<RootModule> {
        self.module_dir()?;
        let (tree, directory, engine) = (
            self.workdir.real(CONFIG),
            self.manifest.module_dir.clone(),
            self.manifest.engine.kind,
        );
        blocking(move || RootModule::inspect(&tree, &directory, engine)).await
    }

    /// Whether `program` is a script or the like, which starts the real engine.
    pub fn engine_is_wrapped(&self) -> bool {
        self._engine.wrapped.is_some()
    }

    /// A command of the engine. `words` are the subcommand and its first flags.
    pub fn engine_command(&self, words: &[&str], env: Variables) -> Command {
        let name = format!("`{} {}`", self.manifest.engine.kind.program(), words[0]);
        let mut args: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
        if !self.context.settings.colour {
            args.push("-no-color".to_owned());
        }
        Command::new(name, &self.program, args, env)
    }

    /// The job's `-parallelism`, unless the environment has its own.
    pub fn parallelism_flag(&self, command: &str) -> Option<String> {
        let from_job = self.context.job.options.parallelism.map(|count| count.to_string());
        let count = self.environment.get("TFE_PARALLELISM").map(str::to_owned).or(from_job)?;
        (!self.environment.passes(command, "parallelism")).then(|| format!("-parallelism={count}"))
    }

    /// The `-var-file` flags for a command that loads modules, if the engine takes variables there.
    pub fn early_variable_flags(&self) -> Vec<String> {
        if self.manifest.engine.evaluates_variables_early() {
            self.variable_flags.clone()
        } else {
            Vec::new()
        }
    }

    /// Ends every process, then begins to remove every file.
    pub async fn close(self) -> Removal {
        self.session.sandbox.close().await;
        Removal::begin(self.workdir, self.private)
    }
}

pub struct Hooks {
    pub before: Option<Hook>,
    pub after: Option<Hook>,
}

pub struct Hook {
    pub name: String,
    pub program: PathBuf,
    pub timeout: Duration,
}
