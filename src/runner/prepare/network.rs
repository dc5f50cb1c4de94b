//! Starts the sandbox, without a network of its own if the job has network rules.

use crate::egress::{Destination, Egress};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{NetworkLevel, NetworkMode};
use crate::runner::context::Context;
use crate::runner::environment::Environment;
use crate::sandbox::{Layers, Policy, Sandbox};

const UNENFORCEABLE: &str =
    "this node cannot hold the run to its network rules, so nothing was run";

fn has_rules(context: Context<'_>) -> bool {
    NetworkLevel::strictest(&context.job.network) != NetworkMode::Open
}

/// Logs whose rules bind the job, and fails if a sandbox of these layers could not keep to them.
pub fn announce(context: Context<'_>, layers: Layers) -> Result<()> {
    if !has_rules(context) {
        return Ok(());
    }
    let levels = context.job.network.iter().map(|it| format!("{} for {}", it.rules.mode, it.of));
    context.log.line(&format!("Network rules: {}", Vec::from_iter(levels).join(", ")));
    let (cause, remedy) = match layers.landlock {
        _ if layers.confines_files() => return Ok(()),
        None => ("its sandbox is off", "leave out --no-sandbox and OUTRIDER_NO_SANDBOX"),
        Some(_) => (
            "it has neither Landlock nor namespaces",
            "use a kernel with Landlock, or a driver other than docker",
        ),
    };
    Err(Problem::new(cause).within(UNENFORCEABLE).hint(remedy))
}

pub async fn start_sandbox(
    context: Context<'_>,
    policy: Policy,
    environment: &mut Environment,
) -> Result<(Sandbox, Option<Egress>)> {
    if !has_rules(context) {
        return Ok((Sandbox::start(policy).await.explain("cannot build the sandbox")?, None));
    }
    let Context { job, settings, log, .. } = context;
    let (sandbox, attempts) = Sandbox::start_offline(policy)
        .await
        .explain(UNENFORCEABLE)
        .hint("mend that on the node, or give the workspace a pool whose nodes can")?;
    let egress =
        Egress::start(attempts, &job.network, control_plane(context), &settings.network, log)?;
    environment.use_proxy(Egress::proxy_variables());
    Ok((sandbox, Some(egress)))
}

/// The control plane, under each name that a configuration may use for it.
fn control_plane(context: Context<'_>) -> Vec<Destination> {
    let Some(shared) = &context.job.shared_states else { return Vec::new() };
    let urls = shared.hosts.iter().map(|host| format!("https://{host}"));
    urls.chain([shared.api.clone()]).filter_map(|url| Destination::of_url(&url)).collect()
}
