//! `outrider state`

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::output::{Columns, Output, unless_reader_left};
use crate::client::{Api, Resource, StateFile, link};
use crate::net::{CallError, Repeat, send, with_file_body, with_retries};
use crate::problem::{Explain, Problem, Result};

const COLUMNS: Columns = &[
    ("ID", "/id"),
    ("SERIAL", "/serial"),
    ("CREATED", "/created-at"),
    ("BYTES", "/size"),
    ("RUN", "/run"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// List a workspace's state versions, newest first
    #[command(alias = "list")]
    History {
        /// The workspace
        #[arg(long, short, value_name = "NAME")]
        workspace: String,
        /// Those that came too late to be current, and were kept for a person
        #[arg(long)]
        set_aside: bool,
        /// How many to show
        #[arg(long, value_name = "N", default_value = "50")]
        limit: usize,
    },
    /// Print a state
    Pull {
        /// The workspace
        #[arg(long, short, value_name = "NAME")]
        workspace: String,
        /// A version's id or serial [default: the current one]
        version: Option<String>,
    },
    /// Make a file the current state; no resource changes
    Push {
        /// The workspace
        #[arg(long, short, value_name = "NAME")]
        workspace: String,
        /// The state, or - for standard input
        file: PathBuf,
        /// Even if it has another lineage, or no higher serial
        #[arg(long)]
        force: bool,
    },
    /// Make a copy of an earlier version the current state; no resource changes
    Rollback {
        /// The workspace
        #[arg(long, short, value_name = "NAME")]
        workspace: String,
        /// A version's id or serial
        version: String,
    },
}

pub async fn run(api: &Api, verb: Verb) -> Result<Output> {
    match verb {
        Verb::History { workspace, set_aside, limit } => {
            let id = api.workspace(&workspace).await?.id;
            let status = [("filter[status]", if set_aside { "set_aside" } else { "finalized" })];
            let shown = |item| {
                let version = Resource::of(item)?;
                let mut shown = version.flat();
                shown["run"] = json!(Some(version.related("run")).filter(|run| !run.is_empty()));
                Ok(shown)
            };
            let items = api.items(&["workspaces", &id, "state-versions"], &status, limit).await?;
            Ok(Output::List(items.into_iter().map(shown).collect::<Result<_>>()?, COLUMNS))
        }
        Verb::Pull { workspace, version } => {
            let id = api.workspace(&workspace).await?.id;
            let version = match version {
                Some(version) => find(api, &id, &version).await?,
                None => api.read(&["workspaces", &id, "current-state-version"]).await?,
            };
            print(api, &version)
                .await
                .explain("cannot download the state")
                .map(|()| Output::Nothing)
        }
        Verb::Push { workspace, file, force } => {
            let state = StateFile::read(&file)?;
            let found = api.workspace(&workspace).await?;
            let write = async || push(api, &found, &state, force).await;
            let (mut sentence, version) = (while_locked(api, &found, "pushing a state", write)
                .await)
                .explain(format_args!("cannot push the state to {workspace}"))?;
            if found.is("locked") {
                sentence +=
                    &format!(" The workspace stays locked: {}", found.text("locked-reason"));
            }
            Ok(Output::done(sentence, &version))
        }
        Verb::Rollback { workspace, version } => {
            let found = api.workspace(&workspace).await?;
            let old = find(api, &found.id, &version).await?;
            let new = roll_back(api, &found, &old).await?;
            let (from, to) = (&old.attributes["serial"], &new.attributes["serial"]);
            Ok(Output::done(
                format!("The state of {workspace} is now serial {to}, a copy of serial {from}."),
                &new,
            ))
        }
    }
}

async fn find(api: &Api, workspace: &str, version: &str) -> Result<Resource> {
    let hint = "`outrider state history` shows the versions";
    let Ok(serial) = version.parse::<u64>() else {
        let found = api.read(&["state-versions", version]).await.hint(hint)?;
        if found.related("workspace") != workspace {
            return Err(Problem::new(format!("{version} is another workspace's state")).hint(hint));
        }
        return Ok(found);
    };
    let mut all = api.list(&["workspaces", workspace, "state-versions"], &[]).await?;
    all.retain(|found| found.attributes["serial"] == serial);
    if all.len() > 1 {
        return Err(Problem::new(format!("several versions have the serial {serial}"))
            .hint("name one by its id"));
    }
    all.pop().ok_or_else(|| Problem::new(format!("no version has the serial {serial}")).hint(hint))
}

async fn print(api: &Api, version: &Resource) -> Result<()> {
    let mut answer = send(api.http.get(version.text("hosted-state-download-url"))).await?;
    while let Some(chunk) = answer.chunk().await.map_err(CallError::from)? {
        if let Err(error) = std::io::stdout().write_all(&chunk) {
            return unless_reader_left(Err(error));
        }
    }
    unless_reader_left(std::io::stdout().flush())
}

/// Returns what was done, and the version that is now current.
async fn push(
    api: &Api,
    workspace: &Resource,
    state: &StateFile,
    force: bool,
) -> Result<(String, Resource)> {
    let route = ["workspaces", &workspace.id, "state-versions"];
    let (name, stamp) = (workspace.text("name"), &state.stamp);
    let current = api.items(&route, &[("filter[status]", "finalized")], 1).await?.pop();
    let mut replaced = String::new();
    if let Some(current) = current.map(Resource::of).transpose()? {
        let serial = current.attributes["serial"].as_u64().unwrap_or_default();
        if current.text("md5") == stamp.md5 {
            let sentence = format!("The state of {name} is this file already, serial {serial}.");
            return Ok((sentence, current));
        }
        // The server checks both again, but would keep a file that it refuses.
        let hint = "if it is to replace the current state all the same, pass --force";
        if !force && current.text("lineage") != stamp.lineage {
            return Err(Problem::new("its lineage is not that of the current state").hint(hint));
        }
        if !force && stamp.serial <= serial {
            let cause =
                format!("its serial, {}, is not above the current one, {serial}", stamp.serial);
            return Err(Problem::new(cause).hint(hint));
        }
        replaced = format!(", in place of serial {serial}");
    }
    let attributes =
        json!({"serial": stamp.serial, "lineage": stamp.lineage, "md5": stamp.md5, "force": force});
    let data = json!({"type": "state-versions", "attributes": attributes});
    let version = api.create(&route, data).await?;
    let url = version.text("hosted-state-upload-url");
    let upload = || send(with_file_body(api.http.put(url), state.file.clone(), state.size));
    with_retries(api.patience, Repeat::Idempotent, upload).await?;
    let sentence = format!("The state of {name} is now serial {}{replaced}.", stamp.serial);
    Ok((sentence, api.read(&["state-versions", &version.id]).await?))
}

async fn roll_back(api: &Api, workspace: &Resource, version: &Resource) -> Result<Resource> {
    let data = json!({
        "type": "state-versions",
        "relationships": {"rollback-state-version": link("state-versions", &version.id)},
    });
    let write = async || api.update(&["workspaces", &workspace.id, "state-versions"], data).await;
    while_locked(api, workspace, "rolling the state back", write).await
}

/// Locks the workspace to write the state. A lock that is there already is not released: the
/// server allows the write under the user's own, and under that of a lost apply.
async fn while_locked<T>(
    api: &Api,
    workspace: &Resource,
    reason: &str,
    write: impl AsyncFnOnce() -> Result<T>,
) -> Result<T> {
    if workspace.is("locked") {
        return write().await;
    }
    let route = ["workspaces", workspace.id.as_str()];
    api.act(&route, "lock", json!({"reason": reason})).await?;
    let written = write().await;
    if let Err(problem) = api.act(&route, "unlock", json!({})).await {
        tracing::warn!("the workspace is still locked: {}", problem.message());
    }
    written
}
