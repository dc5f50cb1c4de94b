//! Recovers a local apply, from the journal beside its state file.

use std::path::Path;

use super::dialogue::Dialogue;
use crate::local::Recovery;
use crate::problem::Result;
use crate::recovery::Report;

pub async fn recover(state: &Path, dialogue: &Dialogue) -> Result<()> {
    let recovery = Recovery::open(state)?;
    let proposal = recovery.as_ref().map(Recovery::report).unwrap_or_default();
    let accept = async || {
        let backup = recovery.as_ref().map_or(Ok(None), Recovery::accept)?;
        let backup = backup.map(|path| path.display().to_string());
        Ok(Report { accepted: true, stored: proposal.changes_state, backup, ..proposal.clone() })
    };
    dialogue.conduct(&format!("`{}`", state.display()), &proposal, false, accept).await
}
