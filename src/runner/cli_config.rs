//! Writes the CLI configuration that the engine reads during a run.

use serde_json::json;

use super::environment::Variables;
use super::workdir::files::write_private;
use super::workdir::{Workdir, input};
use crate::problem::Result;
use crate::protocol::Job;
use crate::providers::Installation;

const CLI_CONFIG: &str = "cli.tfrc";

/// Writes the first version of the file, and returns the variable that points at it. The `init`
/// step writes it again with the cached providers.
pub fn create(job: &Job, workdir: &Workdir, operators: &Installation) -> Result<Variables> {
    write_cli_config(job, workdir, &operators.render())?;
    Ok(Variables::from([("TF_CLI_CONFIG_FILE".to_owned(), workdir.seen_text(input(CLI_CONFIG)))]))
}

pub fn write_cli_config(job: &Job, workdir: &Workdir, providers: &str) -> Result<()> {
    write_private(&workdir.real(input(CLI_CONFIG)), shared_state_hosts(job) + providers)
}

/// `host` and `credentials` blocks that lead `terraform_remote_state` to the control plane, at the
/// address that the agent uses.
fn shared_state_hosts(job: &Job) -> String {
    let Some(shared) = &job.shared_states else { return String::new() };
    let (api, token) = (json!(shared.api), json!(shared.token));
    let services = ["tfe.v2", "tfe.v2.1", "state.v2"].map(|id| format!("\"{id}\" = {api}\n"));
    let services = services.concat();
    let blocks = shared.hosts.iter().map(|host| json!(host)).map(|host| {
        format!(
            "host {host} {{\nservices = {{\n{services}}}\n}}\ncredentials {host} {{\ntoken = {token}\n}}\n"
        )
    });
    blocks.collect()
}
