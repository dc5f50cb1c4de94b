//! Recovers a workspace's lost apply through the server's API.

use std::path::Path;

use serde_json::Value;

use super::dialogue::Dialogue;
use crate::client::{Api, StateFile};
use crate::problem::{Explain, Problem, Result};
use crate::recovery::Report;

pub struct Choices {
    pub keep_runs: bool,
    pub ignore_running_agent: bool,
}

pub async fn recover(
    api: &Api,
    name: &str,
    state_from: Option<&Path>,
    Choices { keep_runs, ignore_running_agent }: Choices,
    dialogue: &Dialogue,
) -> Result<()> {
    let offered = state_from.map(StateFile::read).transpose()?;
    let offered = offered.as_ref().map(|state| (&state.file, state.size));
    let workspace = api.workspace(name).await?;
    let id = workspace.id.as_str();
    let failed = format!("cannot recover {name}");
    // A stopped agent still delivers its state, so it is stopped before the proposal is made.
    if dialogue.may_accept() && workspace.attributes["permissions"]["can-force-unlock"] == true {
        let route = ["workspaces", id, "actions", "stop-lost-agent"];
        api.post_file(&route, &[], None).await.explain(&failed)?;
    }
    let proposal = api.post_file(&["workspaces", id, "recovery"], &[], offered).await;
    let proposal = report_in(proposal.explain(&failed)?)?;
    let accept = async || {
        let digest = proposal.digest.as_deref().unwrap_or_default();
        let word = |is| if is { "true" } else { "false" };
        let query = [
            ("digest", digest),
            ("keep-runs", word(keep_runs)),
            ("ignore-running-agent", word(ignore_running_agent)),
        ];
        let answer =
            api.post_file(&["workspaces", id, "actions", "recover"], &query, offered).await;
        report_in(answer.explain(&failed)?)
    };
    dialogue.conduct(name, &proposal, keep_runs, accept).await
}

fn report_in(mut answer: Value) -> Result<Report> {
    serde_json::from_value(answer["data"]["attributes"].take()).map_err(|_| {
        Problem::new("the server's answer holds no report of a recovery")
            .hint("use the same release of Outrider as the server")
    })
}
