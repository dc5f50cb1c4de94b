//! Finds state files beside the code, which a run on the server would not see.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::client::{Api, Resource};
use crate::folder::{DEFAULT_WORKSPACE, Module, STATE_FILE, has_content, selected_workspace};
use crate::net::{read_body, send};
use crate::problem::{Problem, Result};

/// A stored state that is larger than this is assumed to hold resources.
const MAX_EMPTY_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct StateHeader {
    lineage: String,
    serial: u64,
    resources: Vec<IgnoredAny>,
}

/// Returns `None` for a file that cannot be read, such as an encrypted one. Callers assume that it
/// holds resources.
fn read_header(file: &Path) -> Option<StateHeader> {
    const BOM: &[u8] = b"\xef\xbb\xbf";
    let mut reader = BufReader::new(std::fs::File::open(file).ok()?);
    if reader.fill_buf().ok()?.starts_with(BOM) {
        reader.consume(BOM.len());
    }
    serde_json::from_reader(reader).ok()
}

pub async fn newest(api: &Api, workspace: &Resource) -> Result<Option<Resource>> {
    let route = ["workspaces", &workspace.id, "state-versions"];
    let newest = api.items(&route, &[("filter[status]", "finalized")], 1).await?.pop();
    newest.map(Resource::of).transpose()
}

/// Whether the stored state has no resources, as after a destroy or an apply of nothing.
async fn is_empty(api: &Api, stored: &Resource) -> Result<bool> {
    if stored.attributes["size"].as_u64() > Some(MAX_EMPTY_BYTES as u64) {
        return Ok(false);
    }
    let version = api.read(&["state-versions", &stored.id]).await?;
    let answer = send(api.http.get(version.text("hosted-state-download-url"))).await?;
    let state = read_body(answer, MAX_EMPTY_BYTES).await?;
    Ok(serde_json::from_slice::<StateHeader>(&state).is_ok_and(|it| it.resources.is_empty()))
}

/// The local state files that have content. `top` is the submitted folder, where `outrider run`
/// keeps the state of any working directory.
fn files(module: &Module, top: &Path, workspace: &str) -> BTreeSet<PathBuf> {
    let selected = selected_workspace(&module.directory).ok();
    let names = [DEFAULT_WORKSPACE, workspace].into_iter().chain(selected.as_deref());
    let own = names.filter_map(|name| module.state_file(name).ok());
    let all = own.chain([module.directory.join(STATE_FILE), top.join(STATE_FILE)]);
    all.filter(|file| has_content(file)).collect()
}

/// Refuses a run that would create again what a local state file records, and warns of any other
/// such file.
pub async fn check(api: &Api, workspace: &Resource, module: &Module, top: &Path) -> Result<()> {
    let name = workspace.text("name");
    for file in files(module, top, name) {
        let local = read_header(&file);
        if local.as_ref().is_some_and(|local| local.resources.is_empty()) {
            continue;
        }
        let stored = newest(api, workspace).await?;
        let file = file.display();
        let mut force = "";
        let conflict = match (stored, local) {
            (None, _) if !workspace.is("own-backend") => {
                format!(
                    "`{file}` holds state, and the workspace `{name}` has none, so the run would build everything again"
                )
            }
            (Some(stored), Some(local)) if stored.text("lineage") == local.lineage => {
                if stored.attributes["serial"].as_u64() >= Some(local.serial) {
                    continue;
                }
                format!("`{file}` is a newer version of the state that the workspace `{name}` has")
            }
            (Some(stored), _) if is_empty(api, &stored).await? => {
                // The file has another lineage.
                force = " --force";
                format!(
                    "`{file}` holds state, and that of the workspace `{name}` has no resources, so the run would build everything again"
                )
            }
            _ => {
                tracing::warn!("`{file}` is not used: the run starts from the state of `{name}`");
                continue;
            }
        };
        let file = file.to_string();
        let file = shlex::try_quote(&file).unwrap_or(file.as_str().into());
        return Err(Problem::new(conflict).hint(format!(
            "nothing was run; move the state in, with `outrider state push{force} -w {name} {file}`; or, if it is not this workspace's, move the file away"
        )));
    }
    Ok(())
}
