//! Keeps a copy of the saved plan that run code cannot change. The JSON plan is made from it, and
//! with that the list of changes and the policies' input.
//!
//! Providers run while the engine shows a plan, and a hook may have run before. Either could put a
//! harmless plan in the place of the one that the snapshot holds.

use std::path::PathBuf;

use crate::problem::{Explain, Result};
use crate::runner::job_source::Artifact;
use crate::runner::saved_plan;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, open_regular};
use crate::runner::workdir::{input, plan_file};

pub fn file() -> PathBuf {
    input("tfplan")
}

/// Call it when the plan has ended, before any other step. It is a copy and no link, since run code
/// may have links of its own to the original.
pub async fn seal(bench: &Workbench<'_>) -> Result<()> {
    let wants = |artifact| bench.context.source().wants(artifact);
    let is_judged = bench.context.job.policies.is_some();
    if !(is_judged || wants(Artifact::JsonPlan) || wants(Artifact::RedactedPlan)) {
        return Ok(());
    }
    let (root, copy) = (bench.workdir.root().to_owned(), bench.workdir.real(file()));
    let sealed = blocking(move || {
        let mut sealed = fs_err::File::create_new(&copy)?.into_file();
        Ok(std::io::copy(&mut open_regular(&root, &plan_file())?, &mut sealed)?)
    });
    sealed.await.explain("cannot keep the saved plan")?;
    bench.workdir.hand_over(file())
}

/// Whether the copy alone decides what the engine shows. An encrypted plan does not: the
/// configuration may name a program that decrypts it, to one plan now and to another at the apply.
pub fn is_plain(bench: &Workbench<'_>) -> bool {
    open_regular(bench.workdir.root(), &file()).is_ok_and(saved_plan::is_plan)
}
