//! What a job's `TFC_*` variables ask for in place of stored keys. The server reads them to know which
//! identities to mint, and the agent to know what to do with each.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;

use super::Job;

/// How many different audiences one job may name.
pub const MAX_AUDIENCES: usize = 64;

const PLAIN_AUDIENCE: &str = "TFC_WORKLOAD_IDENTITY_AUDIENCE";
const GOOGLE_IAM: &str = "//iam.googleapis.com/";

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Service {
    Aws,
    Vault,
    Gcp,
    Azure,
    Kubernetes,
}

impl Service {
    /// The service's name as it is written in the variables, such as `AWS`.
    pub fn word(self) -> &'static str {
        self.into()
    }
}

/// One configuration of a provider, switched on by `TFC_<SERVICE>_PROVIDER_AUTH[_<TAG>]`.
#[derive(Clone, Copy)]
pub struct Login<'a> {
    job: &'a Job,
    service: Service,
    /// The ending of the variables' names: empty, or `_` and the tag.
    suffix: &'a str,
}

impl<'a> Login<'a> {
    /// The configuration's tag, which is `None` for the default configuration.
    pub fn tag(&self) -> Option<&'a str> {
        self.suffix.strip_prefix('_')
    }

    pub fn variable_name(&self, setting: &str) -> String {
        format!("TFC_{}_{setting}{}", self.service.word(), self.suffix)
    }

    pub fn setting(&self, setting: &str) -> Option<&'a str> {
        self.first_of(&[setting])
    }

    /// The role for this phase, such as `PLAN_ROLE_ARN` for `ROLE_ARN`, or else the role for the
    /// whole run.
    pub fn role(&self, noun: &str) -> Option<&'a str> {
        let phase = self.job.phase.as_str().to_uppercase();
        self.first_of(&[&format!("{phase}_{noun}"), &format!("RUN_{noun}")])
    }

    /// The audience that the variables name, or else the service's usual one. Google has none, and
    /// gives an empty one.
    pub fn audience(&self) -> &'a str {
        self.setting("WORKLOAD_IDENTITY_AUDIENCE").unwrap_or(match self.service {
            Service::Aws => "aws.workload.identity",
            Service::Vault => "vault.workload.identity",
            Service::Gcp => "",
            Service::Azure => "api://AzureADTokenExchange",
            Service::Kubernetes => "kubernetes",
        })
    }

    /// The audience of this login's identity, which for Google is by default its provider.
    pub(crate) fn token_audience(&self) -> Cow<'a, str> {
        match self.audience() {
            "" => self.google_provider().unwrap_or_default().into(),
            named => named.into(),
        }
    }

    /// The full name of Google's workload identity provider. A whole name outranks its parts, but
    /// a default never outranks what a configuration has itself.
    pub(crate) fn google_provider(&self) -> Option<String> {
        const NAME: &str = "WORKLOAD_PROVIDER_NAME";
        const PARTS: [&str; 3] = ["PROJECT_NUMBER", "WORKLOAD_POOL_ID", "WORKLOAD_PROVIDER_ID"];
        let is_own = |setting| self.job.env_value(&self.variable_name(setting)).is_some();
        if let Some(name) =
            self.setting(NAME).filter(|_| is_own(NAME) || !PARTS.into_iter().any(is_own))
        {
            return Some(format!("{GOOGLE_IAM}{}", name.trim_start_matches(GOOGLE_IAM)));
        }
        let [number, pool, provider] = PARTS.map(|part| self.setting(part));
        Some(format!(
            "{GOOGLE_IAM}projects/{}/locations/global/workloadIdentityPools/{}/providers/{}",
            number?, pool?, provider?
        ))
    }

    fn first_of(&self, settings: &[&str]) -> Option<&'a str> {
        let own = settings.iter().map(|setting| self.variable_name(setting));
        let word = self.service.word();
        let defaults = settings.iter().map(|setting| format!("TFC_DEFAULT_{word}_{setting}"));
        own.chain(defaults).find_map(|name| self.job.env_value(&name))
    }
}

impl Job {
    /// The trimmed value of an environment variable of the job. An empty value counts as unset.
    pub fn env_value(&self, name: &str) -> Option<&str> {
        let variable = self.environment.iter().rfind(|variable| variable.key == name)?;
        Some(variable.value.expose().trim()).filter(|value| !value.is_empty())
    }

    /// The suffixes of the variables `switch[_<TAG>]` that are true.
    pub fn switched_on(&self, switch: &str) -> Vec<&str> {
        let is_true = |value: &str| ["true", "t", "1"].contains(&value.to_lowercase().as_str());
        self.tagged(switch).filter(|(_, value)| is_true(value)).map(|(suffix, _)| suffix).collect()
    }

    pub fn logins(&self, service: Service) -> Vec<Login<'_>> {
        let suffixes = self.switched_on(&format!("TFC_{}_PROVIDER_AUTH", service.word()));
        suffixes.into_iter().map(|suffix| Login { job: self, service, suffix }).collect()
    }

    /// The identity tokens that the run gets directly, without a login: the variable for each, and
    /// its audience.
    pub fn plain_identities(&self) -> Vec<(String, &str)> {
        self.tagged(PLAIN_AUDIENCE)
            .map(|(suffix, audience)| (format!("TFC_WORKLOAD_IDENTITY_TOKEN{suffix}"), audience))
            .collect()
    }

    /// Every audience for which the job needs an identity.
    pub(crate) fn token_audiences(&self) -> BTreeSet<Cow<'_, str>> {
        let logins = Service::VARIANTS.iter().flat_map(|service| self.logins(*service));
        let plain = self.plain_identities().into_iter().map(|(_, audience)| audience.into());
        let all = logins.map(|login| login.token_audience()).chain(plain);
        all.filter(|audience| !audience.is_empty() && !self.options.validate_only).collect()
    }

    /// The audiences, except those that are derived from a Google provider's name.
    #[doc(hidden)]
    pub fn audiences(&self) -> BTreeSet<&str> {
        let written = self.token_audiences().into_iter().filter_map(|audience| match audience {
            Cow::Borrowed(audience) => Some(audience),
            Cow::Owned(_) => None,
        });
        written.collect()
    }

    fn tagged<'a>(&'a self, stem: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let suffixes: BTreeMap<_, _> = self
            .environment
            .iter()
            .filter_map(|var| Some((var.key.strip_prefix(stem)?, var.value.expose().trim())))
            .filter(|(suffix, _)| {
                suffix.is_empty() || (suffix.starts_with('_') && suffix.len() > 1)
            })
            .collect();
        suffixes.into_iter().filter(|(_, value)| !value.is_empty())
    }
}

/// Whether an environment variable of this name can ask for an identity.
#[cfg(feature = "server")]
pub(crate) fn asks_for_identity(key: &str) -> bool {
    key.starts_with("TFC_WORKLOAD_IDENTITY_AUDIENCE")
        || (key.starts_with("TFC_") && key.contains("_PROVIDER_AUTH"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{EnvVar, Phase, RunId};

    fn job(phase: Phase, variables: &[(&str, &str)]) -> Job {
        let variable = |&(key, value): &(&str, &str)| EnvVar {
            key: key.into(),
            value: value.into(),
            sensitive: false,
        };
        let environment = variables.iter().map(variable).collect();
        Job { environment, ..Job::new(phase, RunId::random(), "acme", "net") }
    }

    #[test]
    fn a_role_is_the_phases_then_the_runs_then_the_default() {
        let variables = [
            ("TFC_AWS_PROVIDER_AUTH", "True\r\n"),
            ("TFC_AWS_RUN_ROLE_ARN", "run"),
            ("TFC_AWS_APPLY_ROLE_ARN", "apply"),
            ("TFC_AWS_PROVIDER_AUTH_EU", "true"),
            ("TFC_DEFAULT_AWS_PLAN_ROLE_ARN", "default"),
            ("TFC_AWS_PROVIDER_AUTH_OFF", "false"),
        ];
        for (phase, expected) in
            [(Phase::Plan, [Some("run"), Some("default")]), (Phase::Apply, [Some("apply"), None])]
        {
            let job = job(phase, &variables);
            let logins = job.logins(Service::Aws);
            let roles: Vec<_> = logins.iter().map(|login| login.role("ROLE_ARN")).collect();
            assert_eq!(roles, expected);
            assert_eq!(logins[1].tag(), Some("EU"));
        }
    }
}
