//! Builds the sandbox around the fetched files, and the environment of the steps in it.

use std::path::{Path, PathBuf};

use crate::cache::KnownVersion;
use crate::problem::{Explain, Result};
use crate::runner::engine::Build;
use crate::runner::environment::Variables;
use crate::runner::session::{Command, Session};
use crate::sandbox::Layers;

#[tracing::instrument(skip_all, fields(metric = "terraform.terraform_version"))]
pub async fn ask_version(
    session: &mut Session<'_>,
    program: &Path,
    private: &Path,
    note: Option<KnownVersion>,
) -> Result<Build> {
    if let Some(build) = Build::recall(note.as_ref()) {
        return Ok(build);
    }
    let output = private.join("version");
    let env = Variables::from([("CHECKPOINT_DISABLE".to_owned(), "1".to_owned())]);
    let command =
        Command::new("its `version` command".to_owned(), program, vec!["version".to_owned()], env);
    let capture = Some(fs_err::File::create(&output)?.into_file());
    let asked = async {
        session.run(Command { capture, ..command }).await?.success()?;
        Build::parse_and_remember(&fs_err::read_to_string(&output)?, note)
    };
    asked
        .await
        .explain("cannot use the downloaded engine")
        .hint("check that the job names a release for this node's platform")
}

/// This binary, unless an upgrade has replaced it or the run's user cannot get to it.
pub fn program(layers: Layers) -> Option<PathBuf> {
    std::env::current_exe().ok().filter(|path| path.is_file() && layers.can_reach(path))
}
