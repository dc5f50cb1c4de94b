//! Keeps a copy of the saved plan that run code cannot change. The JSON plan is made from it, and
//! with that the list of changes and the policies' input.
//!
//! Providers run while the engine shows a plan, and a hook may have run before. Either could put a
//! harmless plan in the place of the one that the snapshot holds.

use std::path::PathBuf;

use crate::problem::{Explain, Problem, Result};
use crate::runner::job_source::Artifact;
use crate::runner::saved_plan;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::{blocking, open_regular};
use crate::runner::workdir::{input, plan_file};

/// Besides `LD_*`, the variables with which the C library or a wrapper's shell loads code.
const CODE_LOADERS: [&str; 2] = ["BASH_ENV", "GCONV_PATH"];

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

/// Fails unless the copy alone decides what the engine shows.
pub fn check(bench: &Workbench<'_>) -> Result<()> {
    if !bench.session.layers.shields_the_engine() {
        return Err(Problem::new("this agent's sandbox is off, or too weak").hint(
            "turn it on; without Landlock it needs namespaces, and kernel.yama.ptrace_scope = 1",
        ));
    }
    // The configuration may name a program that decrypts it, to one plan now and another later.
    if !open_regular(bench.workdir.root(), &file()).is_ok_and(saved_plan::is_plan) {
        return Err(Problem::new("the saved plan is encrypted or damaged")
            .hint("let the `encryption` block cover the state, and not the plan"));
    }
    let loads_code = |name: &&str| name.starts_with("LD_") || CODE_LOADERS.contains(name);
    bench.environment.requested_names().find(loads_code).map_or(Ok(()), |name| {
        Err(Problem::new(format!("the run sets {name}, which can load code into the engine"))
            .hint("remove it; an operator can give it to all runs with --pass-env"))
    })
}
