//! Finds the workspaces that a name or a pattern stands for, and acts on each.

use serde_json::Value;

use super::output::Output;
use crate::client::{Api, Resource};
use crate::problem::{Problem, Result};

pub fn is_pattern(name: &str) -> bool {
    name.contains('*')
}

/// The workspace of this name, or those that the caller may read and that match it, by name. A
/// pattern that matches none is an error, since it is more likely mistyped than meant.
pub async fn workspaces(api: &Api, name: &str) -> Result<Vec<Resource>> {
    if !is_pattern(name) {
        return Ok(vec![api.workspace(name).await?]);
    }
    let found = api.list(&api.all("workspaces"), &[("search[wildcard-name]", name)]).await?;
    if found.is_empty() {
        return Err(Problem::new(format!("no workspace matches `{name}`"))
            .hint("`outrider workspace list` shows those that this token may read"));
    }
    Ok(found)
}

/// Acts on each workspace that `name` stands for. It stops at the first failure, and says how far
/// it had come.
pub async fn each(
    api: &Api,
    name: &str,
    act: impl AsyncFn(Resource) -> Result<Output>,
) -> Result<Output> {
    if !is_pattern(name) {
        return act(api.workspace(name).await?).await;
    }
    let (mut names, mut items) = (Vec::new(), Vec::new());
    for workspace in workspaces(api, name).await? {
        let name = workspace.text("name").to_owned();
        match act(workspace).await {
            Ok(Output::Done(_, item)) => items.push(item),
            Ok(_) => {}
            Err(problem) if names.is_empty() => return Err(problem.within(name)),
            Err(problem) => {
                let done = format!("it was done for {}, but not for {name}", names.join(", "));
                return Err(problem.within(done));
            }
        }
        names.push(name);
    }
    Ok(Output::Done(format!("Done for {}.", names.join(", ")), Value::Array(items)))
}
