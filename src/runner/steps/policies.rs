//! Holds the plan to the job's policies, outside the sandbox, and stores what they found.

use std::io::BufReader;

use super::{export, sealed_plan};
use crate::json_plan::learn_sensitive_values;
use crate::policy;
use crate::problem::{Explain, Problem, Result};
use crate::runner::job_source::Artifact;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::blocking;

pub async fn run(bench: &mut Workbench<'_>) -> Result<()> {
    let context = bench.context;
    let Some(policies) = &context.job.policies else { return Ok(()) };
    // Whoever runs a folder locally without a sandbox is the only one to rely on the verdict.
    if context.source().wants(Artifact::Findings) && !bench.session.layers.shields_the_engine() {
        return Err(Problem::new("this agent's sandbox cannot keep run code from changing what the policies see")
            .hint("turn the sandbox on; without Landlock it needs namespaces, and kernel.yama.ptrace_scope = 1"));
    }
    if !sealed_plan::is_plain(bench) {
        return Err(Problem::new(
            "the saved plan is encrypted or damaged, so no policy can judge it",
        )
        .hint("let the `encryption` block cover the state, and not the plan"));
    }
    let plan = export::json_plan(bench).await.explain("the policies need the JSON plan")?;
    bench.stopwatch.begin("policies");
    let file = bench.private.path().join("findings.json");
    let judge = async {
        let timeout = context.settings.policy_timeout;
        let mut findings = policy::judge(context.job, policies, &plan, timeout).await?;
        let (secrets, to) = (context.secrets.clone(), file.clone());
        blocking(move || {
            if findings.sets.iter().flat_map(|set| &set.policies).any(|it| !it.messages.is_empty())
            {
                learn_sensitive_values(BufReader::new(fs_err::File::open(plan)?), &secrets)?;
            }
            findings.mask(&secrets);
            Ok(fs_err::write(to, serde_json::to_vec(&findings)?)?)
        })
        .await?;
        context.source().store(Artifact::Findings, &file).await
    };
    context.stop.unless_requested(judge).await
}
