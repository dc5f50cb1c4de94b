//! Writes the CLI configuration that the engine reads during a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::environment::Variables;
use super::workdir::files::{remove, write_private};
use super::workdir::{Workdir, input};
use crate::cli_config::syntax::quote;
use crate::cli_config::{comparable, host_of_token_variable};
use crate::problem::Result;
use crate::protocol::{Job, MODULES_SERVICE, Registry, Secret};
use crate::providers::Installation;

const CLI_CONFIG: &str = "cli.tfrc";
const REGISTRY_CONFIG: &str = "registries.tfrc";

/// Writes the first version of the file, and returns the variable that points at it. The `init`
/// step writes it again with the cached providers.
pub fn create(job: &Job, workdir: &Workdir, operators: &Installation) -> Result<Variables> {
    write_cli_config(job, workdir, &operators.render())?;
    Ok(Variables::from([("TF_CLI_CONFIG_FILE".to_owned(), workdir.seen_text(input(CLI_CONFIG)))]))
}

pub fn write_cli_config(job: &Job, workdir: &Workdir, providers: &str) -> Result<()> {
    write_private(&workdir.real(input(CLI_CONFIG)), render(&own_hosts(job)) + providers)
}

/// Leads the engine to the job's registries, for as long as it fetches modules. For other commands
/// a former server's name keeps its meaning, and a user's token stays out of run code's reach.
pub struct RegistryAccess(PathBuf);

impl RegistryAccess {
    /// Changes `env`, which is that of the one command.
    pub fn open(job: &Job, workdir: &Workdir, env: &mut Variables) -> Result<Self> {
        let mut hosts = Hosts::new();
        for registry in &job.registries {
            for name in &registry.hosts {
                let services = Vec::from_iter(modules_service(registry));
                hosts.entry(comparable(name)).or_insert(Host { services, token: &registry.token });
            }
        }
        // A token that was set for a former server would outrank ours, and be sent to this one.
        env.retain(|name, _| {
            host_of_token_variable(name).is_none_or(|it| !hosts.contains_key(&it))
        });
        let place = input(REGISTRY_CONFIG);
        write_private(&workdir.real(&place), render(&hosts))?;
        workdir.hand_over(&place)?;
        env.insert("TF_CLI_CONFIG_FILE".to_owned(), workdir.seen_text(&place));
        Ok(Self(workdir.real(place)))
    }

    pub fn close(self) -> Result<()> {
        remove(&self.0)
    }
}

type Hosts<'a> = BTreeMap<String, Host<'a>>;

struct Host<'a> {
    /// Each service's id and URL. If there is none, the engine asks the host for them.
    services: Vec<(&'a str, &'a str)>,
    token: &'a Secret,
}

fn modules_service(registry: &Registry) -> Option<(&str, &str)> {
    Some((MODULES_SERVICE, registry.url.as_deref()?))
}

/// The control plane's names, which lead `terraform_remote_state`, the `tfe` provider and hooks to
/// it at the address that the agent uses.
fn own_hosts(job: &Job) -> Hosts<'_> {
    let Some(shared) = &job.shared_states else { return Hosts::new() };
    let host = |name: &String| {
        let apis =
            ["tfe.v2", "tfe.v2.1", "tfe.v2.2", "state.v2"].map(|id| (id, shared.api.as_str()));
        let registry = job.registries.iter().find(|registry| registry.hosts.contains(name));
        let services = apis.into_iter().chain(registry.and_then(modules_service)).collect();
        (name.clone(), Host { services, token: &shared.token })
    };
    shared.hosts.iter().map(host).collect()
}

fn render(hosts: &Hosts<'_>) -> String {
    let mut text = String::new();
    for (name, Host { services, token }) in hosts {
        let name = quote(name);
        if !services.is_empty() {
            let lines = services.iter().map(|(id, url)| format!("\"{id}\" = {}\n", quote(url)));
            text += &format!("host {name} {{\nservices = {{\n{}}}\n}}\n", String::from_iter(lines));
        }
        text += &format!("credentials {name} {{\ntoken = {}\n}}\n", quote(token.expose()));
    }
    text
}
