//! Finds Terragrunt for the plan of a unit, and lets the run start it and the engine's stand-in.

use std::path::PathBuf;

use super::path_grants::PathGrants;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Job, Phase};
use crate::runner::engine::on_path;
use crate::runner::workdir::{Workdir, input};
use crate::stand_in;

pub fn find(job: &Job, workdir: &Workdir, grants: &mut PathGrants<'_>) -> Result<Option<PathBuf>> {
    if job.terragrunt.is_none() || job.phase == Phase::Apply {
        return Ok(None);
    }
    let program = on_path("terragrunt").next().ok_or_else(|| {
        Problem::new(
            "the workspace's wrapper is Terragrunt, and `terragrunt` is not on this agent's PATH",
        )
        .hint("install it on the pool's nodes, or add it to the agents' image")
    })?;
    let own = std::env::current_exe()
        .and_then(fs_err::canonicalize)
        .explain("this agent's own program has been replaced");
    let own = grants.allow_running(&own.hint("start the run again")?)?;
    fs_err::os::unix::fs::symlink(own, workdir.real(input(stand_in::NAME)))?;
    grants.allow_running(&fs_err::canonicalize(program)?).map(Some)
}
