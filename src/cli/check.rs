//! `outrider check`

use std::io::Write;

use clap::ArgMatches;

use super::settings::setting;
use super::setup::Setup;
use crate::checks::Finding;
use crate::problem::{Explain, Problem, Result};
use crate::sandbox::Layers;

/// The check binds no port and takes no lock, so it may run beside the server.
pub async fn main(setup: Setup, matches: &ArgMatches) -> Result<()> {
    setup.log.start();
    let server = super::server::command();
    let (mut findings, agents) =
        tokio::join!(setup.findings(&server, matches), agent_findings(&setup));
    findings.extend(agents.unwrap_or_else(|problem| vec![Finding::failed(problem)]));
    let report: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
    std::io::stdout().write_all(report.as_bytes()).explain("cannot print the findings")?;
    match findings.iter().filter(|finding| matches!(finding, Finding::Failed(_))).count() {
        0 => Ok(()),
        failed => Err(Problem::new(format!("{failed} of {} checks failed", findings.len()))),
    }
}

async fn agent_findings(setup: &Setup) -> Result<Vec<Finding>> {
    if setup.launch.starts_local_agents() {
        return Ok(vec![sandbox().await]);
    }
    let address = setup.endpoint.hostname_address().unwrap_or_default();
    Ok(setup.launch.fleets(&address, &setup.data_dir()?)?.check().await)
}

async fn sandbox() -> Finding {
    let is_on = |value: std::ffi::OsString| {
        ["y", "yes", "t", "true", "on", "1"].iter().any(|word| value.eq_ignore_ascii_case(word))
    };
    if setting("OUTRIDER_NO_SANDBOX").is_some_and(is_on) {
        let problem = Problem::new("the sandbox is off, so run code can read the server's data");
        return Finding::warning(problem.hint("unset OUTRIDER_NO_SANDBOX"));
    }
    Layers::strongest(None).await.map(|layers| format!("local agents' sandbox: {layers}")).into()
}
