//! Names each of the server's settings that is given and has no effect.

use std::collections::BTreeSet;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};

use super::settings::setting;
use crate::problem::Problem;
use crate::server::SECRETS;

/// These get no warning, because a shell that starts a server often holds them for other commands.
const CLIENT_VARIABLES: &[&str] =
    &["TFE_TOKEN", "TFE_ADDRESS", "OUTRIDER_ORGANIZATION", "OUTRIDER_SITE_NAMESPACE"];

/// Which features the server uses. Some settings have an effect only with one of them.
pub(super) struct InUse {
    pub postgres: bool,
    pub bucket: bool,
    pub instance_profile: bool,
    pub certificate: bool,
    pub metrics: bool,
    pub local_agents: bool,
    pub nomad_agents: bool,
}

impl InUse {
    fn why_unused(&self, name: &str) -> Option<&'static str> {
        let has = |name| setting(name).is_some();
        let is_s3 = name.starts_with("TFE_OBJECT_STORAGE_S3_");
        let is_nomad = name.starts_with("TFE_RUN_PIPELINE_") && !name.ends_with("_DRIVER");
        Some(match name {
            _ if name.starts_with("TFE_DATABASE_") && !self.postgres => {
                "the database is SQLite, since TFE_DATABASE_HOST is not set"
            }
            "TFE_DATABASE_NAME" | "TFE_DATABASE_USER" if has("OUTRIDER_DATABASE_URL") => {
                "OUTRIDER_DATABASE_URL takes its place"
            }
            _ if is_s3 && !self.bucket => {
                "blobs are on disk, since no bucket is named or TFE_OBJECT_STORAGE_TYPE says so"
            }
            _ if is_s3 && name.contains("ACCESS_KEY") && self.instance_profile => {
                "TFE_OBJECT_STORAGE_S3_USE_INSTANCE_PROFILE takes its place"
            }
            "OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD" if !has("TFE_ENCRYPTION_PASSWORD") => {
                "there is no TFE_ENCRYPTION_PASSWORD to change to"
            }
            "TFE_HTTPS_PORT" if !self.certificate => "there is no TFE_TLS_CERT_FILE",
            "TFE_METRICS_HTTP_PORT" if !self.metrics => "TFE_METRICS_ENABLE is not true",
            _ if is_nomad && !self.nomad_agents => "TFE_RUN_PIPELINE_DRIVER is not nomad",
            "OUTRIDER_LOCAL_AGENT_COMMAND" if !self.local_agents => {
                "TFE_RUN_PIPELINE_DRIVER is not local"
            }
            "OUTRIDER_MAX_AGENTS" if !self.local_agents && !self.nomad_agents => {
                "TFE_RUN_PIPELINE_DRIVER is none"
            }
            _ => return None,
        })
    }
}

/// A warning for each unused setting. None quotes a value, which may be a secret under a misspelt
/// name.
pub(super) fn warnings(server: &Command, matches: &ArgMatches, in_use: &InUse) -> Vec<Problem> {
    let agent = super::agent::command();
    let is_of = |command, name: &str| flags(command).any(|(_, variable)| variable == name);
    // `outrider check` lacks some of the server's flags.
    let is_given = |id: &str| {
        matches.ids().any(|known| known == id)
            && matches.value_source(id) == Some(ValueSource::CommandLine)
    };
    let mut given = variables();
    given.extend(flags(server).filter(|(id, _)| is_given(id)).map(|(_, name)| name.to_owned()));
    let warning = |name: &String| {
        let (reason, remedy) = if is_of(server, name) || SECRETS.contains(&name.as_str()) {
            (in_use.why_unused(name)?, "change that, or unset it")
        } else if !is_of(&agent, name) {
            ("the server has no such setting", "unset it, or see `outrider server --help`")
        } else if in_use.local_agents {
            return None;
        } else {
            ("it is an agent's, and only local agents get the server's", "set it on the agents")
        };
        Some(Problem::new(format!("{name} has no effect: {reason}")).hint(remedy))
    };
    given.iter().filter_map(warning).collect()
}

/// The id and the variable of each flag that has a variable.
fn flags(command: &Command) -> impl Iterator<Item = (&str, &str)> {
    let flags = command.get_arguments();
    flags.filter_map(|flag| Some((flag.get_id().as_str(), flag.get_env()?.to_str()?)))
}

/// The names of the variables that look like settings of the server, and are set.
fn variables() -> BTreeSet<String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = names.map(|name| name.trim_start_matches("NOMAD_META_").to_owned());
    let is_ours = |name: &String| {
        ["TFE_", "OUTRIDER_", "TFC_AGENT_"]
            .iter()
            .any(|prefix| name.to_ascii_uppercase().starts_with(prefix))
            && !CLIENT_VARIABLES.contains(&name.as_str())
            && setting(name).is_some()
    };
    names.filter(is_ours).collect()
}
