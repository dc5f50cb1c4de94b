//! A workspace that keeps its own backend. The engine then reads, locks and writes the state itself.

mod settings;

use serde::{Deserialize, Serialize};

use super::root_module::RootModule;
use crate::problem::{Problem, Result};

pub use self::settings::BackendSettings;

/// What an apply must know of the backend that its plan used.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnBackend {
    pub kind: String,
    /// A digest of the backend settings that the saved plan holds.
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

    /// Records a plan's settings. Refuses an apply with other settings, since the engine would use
    /// the saved ones without a word.
    pub fn record_or_compare(&mut self, settings: &BackendSettings) -> Result<()> {
        let digest = settings.digest();
        if *self.settings_digest.get_or_insert_with(|| digest.clone()) == digest {
            Ok(())
        } else {
            Err(Problem::new("the backend's settings differ from those in the saved plan")
                .hint("nothing was changed; of these settings only credentials can be apply-only"))
        }
    }
}
