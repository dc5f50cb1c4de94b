//! Adopts a state that no server with the API has: a file's, or that of a folder's backend.

use std::path::Path;

use jiff::Timestamp;
use serde_json::json;

use super::arrival::{
    Origin, compare, held_for, hold, let_go, newest_state, read_state, send_state,
};
use super::backends::Backend;
use crate::client::{Api, Resource, StateFile};
use crate::folder::Module;
use crate::net::Network;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::random_id;

/// A state that has been read, and where it came from.
pub(crate) struct Adoption {
    pub place: String,
    pub state: StateFile,
    /// Unset for a file, which no server applies.
    backend: Option<Backend>,
}

impl Adoption {
    /// `path` is a state file, `-`, or the folder of a root module.
    pub async fn read(path: &Path, given: &[(String, String)], network: &Network) -> Result<Self> {
        let mut file = path.to_owned();
        if let Some(module) = Module::readings(path, None)?.pop() {
            match module.backend.as_ref().filter(|_| !module.keeps_local_state()) {
                Some(remote) if remote.is_remote() => {
                    return Err(Problem::new(format!(
                        "{} keeps the state on a server",
                        remote.title()
                    ))
                    .hint("`outrider migrate copy` takes it from there"));
                }
                Some(other) => {
                    return Self::of(Backend::open(path, &other.kind, given, network)?).await;
                }
                None => file = module.state_file(&module.workspace()?)?,
            }
        }
        if !given.is_empty() {
            return Err(Problem::new(
                "--backend-config is for a folder with an `s3` or `http` backend",
            ));
        }
        let place = if file == Path::new("-") {
            "standard input".to_owned()
        } else {
            file.display().to_string()
        };
        Ok(Self { place, state: StateFile::read(&file)?, backend: None })
    }

    async fn of(backend: Backend) -> Result<Self> {
        Ok(Self {
            place: backend.place(),
            state: download(&backend).await?,
            backend: Some(backend),
        })
    }

    /// Fails if there is a backend that a cut-over cannot lock.
    pub fn require_lock(&self, name: &str) -> Result<()> {
        if self.backend.as_ref().is_none_or(Backend::can_lock) {
            return Ok(());
        }
        Err(Problem::new("the backend has neither `use_lockfile` nor `lock_address`, so it cannot be locked")
            .hint(format!("stop whatever applies there, repeat this without --cut-over, and run `outrider migrate release {name}`")))
    }

    /// Whether the workspace will be able to apply afterwards.
    pub fn goes_live(&self, cuts_over: bool) -> bool {
        cuts_over || self.backend.is_none()
    }

    /// Returns the workspace if it exists, and whether it has this state and can apply already.
    pub async fn examine(&self, api: &Api, name: &str) -> Result<(Option<Resource>, bool)> {
        let mut found = api.list(&api.all("workspaces"), &[("search[name]", name)]).await?;
        found.retain(|workspace| workspace.text("name").eq_ignore_ascii_case(name));
        let Some(workspace) = found.pop() else { return Ok((None, false)) };
        let current = newest_state(api, &workspace.id).await?;
        let cause = match (held_for(&workspace), current) {
            ("", Some(current)) if current.text("md5") == self.state.stamp.md5 => {
                return Ok((Some(workspace), true));
            }
            ("", Some(_)) => format!("{name} has a state already, which may be newer"),
            (place, _) if !place.is_empty() && place != self.place => {
                format!("{name} is a copy of {place}")
            }
            _ => return Ok((Some(workspace), false)),
        };
        Err(Problem::new(cause)
            .hint("name another workspace, or replace the state with `outrider state push`"))
    }

    /// Copies the state into the workspace, which is created unless it was `found`.
    pub async fn carry_out(
        mut self,
        api: &Api,
        name: &str,
        found: Option<Resource>,
        cuts_over: bool,
    ) -> Result<StateFile> {
        let workspace = match found {
            Some(workspace) => workspace,
            None => {
                api.create(
                    &api.all("workspaces"),
                    json!({"type": "workspaces", "attributes": {"name": name}}),
                )
                .await?
            }
        };
        hold(api, &workspace.id, &self.place).await?;
        if let Some(backend) = self.backend.as_ref().filter(|_| cuts_over) {
            let page = format!("{}/app/{}/{name}", api.address, api.organization);
            let pointer =
                format!("Moved to Outrider: {page} applies this state now. Do not unlock.");
            backend.lock(&pointer).await.explain(format_args!("cannot lock {}", self.place))?;
            self.state = download(backend).await?;
        }
        let current = newest_state(api, &workspace.id).await?;
        if current.is_none_or(|current| current.text("md5") != self.state.stamp.md5) {
            let now = Timestamp::now();
            let origin = Origin {
                id: random_id("adopted"),
                created_at: now,
                order: now.as_microsecond().unsigned_abs(),
            };
            send_state(api, &workspace.id, &origin, &self.state).await?;
        }
        compare(api, &workspace.id, &self.state).await?;
        if self.goes_live(cuts_over) {
            let_go(api, &workspace.id, Some(&self.state.stamp.md5)).await?;
        }
        Ok(self.state)
    }
}

async fn download(backend: &Backend) -> Result<StateFile> {
    let read = async { read_state(backend.download().await?).await };
    read.await.explain(format_args!("cannot read the state at {}", backend.place()))
}
