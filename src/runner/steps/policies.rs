//! Holds the plan to the job's policies, outside the sandbox, and stores what they found.

use std::io::BufReader;

use super::{export, sealed_plan};
use crate::json_plan::learn_sensitive_values;
use crate::policy;
use crate::problem::{Explain, Result};
use crate::runner::job_source::Artifact;
use crate::runner::workbench::Workbench;
use crate::runner::workdir::files::blocking;

pub async fn run(bench: &mut Workbench<'_>) -> Result<()> {
    let context = bench.context;
    let Some(policies) = &context.job.policies else { return Ok(()) };
    // Nobody relies on the verdict of a local run but whoever chose its code and its settings.
    if context.source().wants(Artifact::Findings) {
        sealed_plan::check(bench).explain("run code could change what the policies see")?;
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
