//! A workspace that keeps its own backend. The engine then reads, locks and writes the state itself.

mod apply;
mod settings;

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::apply::apply;
pub use self::settings::BackendSettings;
use super::files::open_regular;
use super::init::early_variables;
use super::prepare::Prepared;
use super::root_module::RootModule;
use crate::problem::{Explain, Problem, Result};

/// Where `init` records the backend and its settings, relative to the root module.
pub const BACKEND_RECORD: &str = ".terraform/terraform.tfstate";
const MAX_RECORD_BYTES: u64 = 16 << 20;

/// What an apply must know of the backend that its plan used.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnBackend {
    pub kind: String,
    /// Of the settings that the saved plan holds.
    settings_digest: Option<String>,
}

impl OwnBackend {
    /// Refuses a backend in which state would not outlive the job.
    pub fn of(module: &RootModule) -> Result<Self> {
        let found = match module.backend.as_deref() {
            None => "names no backend".to_owned(),
            Some("cloud") => "has a `cloud` block".to_owned(),
            Some(kind @ ("local" | "inmem" | "remote")) => format!("names the `{kind}` backend"),
            Some(kind) => return Ok(Self { kind: kind.to_owned(), settings_digest: None }),
        };
        Err(Problem::new(format!("this workspace keeps its own backend, but the configuration {found}"))
            .hint("name the backend that holds the state, as in `terraform { backend \"http\" {} }`, or let Outrider keep the state"))
    }

    /// Notes a plan's settings. An apply with others is refused, since the engine would ignore them.
    pub fn hold_to(&mut self, settings: &BackendSettings) -> Result<()> {
        let digest = settings.digest();
        match *self.settings_digest.get_or_insert_with(|| digest.clone()) == digest {
            true => Ok(()),
            false => {
                Err(Problem::new("the backend's settings differ from those in the saved plan")
                    .hint(
                        "nothing was changed; of these settings only credentials can be apply-only",
                    ))
            }
        }
    }
}

/// A step of its own, after the providers: it needs the job's credentials, and these can name a
/// program to run, so nothing that it fetched could be cached.
#[tracing::instrument(skip_all, fields(metric = "terraform.setup_backend"))]
pub async fn connect(job: &mut Prepared<'_>) -> Result<()> {
    let Some(OwnBackend { kind, .. }) = job.manifest.own_backend.clone() else { return Ok(()) };
    let flag = BackendSettings::flag(&job.workdir);
    let mut command =
        job.engine_command(&["init", "-get=false", &flag], job.environment.without_cli_args());
    command.args.extend(early_variables(job));
    let ended = job.session.run(command).await?;
    ended
        .success()
        .explain(format_args!("cannot use the `{kind}` backend"))
        .hint("check the workspace's backend settings")?;
    // A hook may have changed the files, and the engine's parser has the last word on them anyway.
    match recorded_backend(&job.module_dir()?).as_deref() == Some(&kind) {
        true => Ok(()),
        false => Err(Problem::new(format!("the engine did not take up the `{kind}` backend"))
            .hint("keep one backend block in the root module, and let no hook replace it")),
    }
}

fn recorded_backend(module_dir: &Path) -> Option<String> {
    let record = open_regular(module_dir, Path::new(BACKEND_RECORD)).ok()?;
    let record: serde_json::Value =
        serde_json::from_reader(std::io::BufReader::new(record.take(MAX_RECORD_BYTES))).ok()?;
    record["backend"]["type"].as_str().map(str::to_owned)
}
