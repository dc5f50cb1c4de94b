//! The job payload of `GET /api/agent/jobs`, in every shape that control planes are known to send.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    ArtifactUrls, EngineKind, EngineRequest, EnvVar, Job, Phase, PlanOptions, RunId, Secret,
    Variable,
};

/// Why a payload cannot be run. It never quotes a field's value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct BadJob {
    pub reason: String,
    /// The job's type and run, where they could be read, so that the failure can be reported.
    pub kind: Option<String>,
    pub run_id: Option<RunId>,
    pub fencing_token: Option<i64>,
}

impl Job {
    pub fn from_wire(payload: &[u8]) -> Result<Self, BadJob> {
        let payload = payload.strip_prefix(b"\xef\xbb\xbf").unwrap_or(payload);
        let document = serde_json::from_slice::<Value>(payload);
        let fields = Fields(document.as_ref().unwrap_or(&Value::Null));
        let job = match &document {
            Ok(_) => fields.job(),
            Err(error) => Err(format!("the job is not valid JSON: {error}")),
        };
        job.map_err(|reason| BadJob {
            reason,
            kind: fields.kind().map(str::to_owned),
            run_id: fields.optional("run_id", "an id").ok().flatten(),
            fencing_token: fields.fencing_token(),
        })
    }

    /// The payload that Outrider's server sends: the base protocol, plus `data.outrider`.
    pub fn to_wire(&self) -> Value {
        let environment: BTreeMap<_, _> =
            self.environment.iter().map(|var| (&var.key, &var.value)).collect();
        let sensitive_environment: Vec<_> =
            self.environment.iter().filter(|var| var.sensitive).map(|var| &var.key).collect();
        let named = json!({
            "operation": self.phase,
            "run_id": self.run_id,
            "organization_name": self.organization,
            "workspace_name": self.workspace,
            "working_directory": self.working_directory,
            "timeout": format!("{}s", self.timeout.as_secs()),
            "token": self.token,
            "iac_binary": self.engine.kind,
            "terraform_version": self.engine.version,
            "terraform_url": self.engine.url,
            "terraform_checksum": self.engine.checksum,
            "environment": environment,
            "outrider": {
                "workspace_id": self.workspace_id,
                "preferred_engine": self.engine.preferred,
                "terragrunt": self.terragrunt,
                "typed_variables": self.variables,
                "former_values": self.former_values,
                "sensitive_environment": sensitive_environment,
                "ssh_key": self.ssh_key,
                "policies": self.policies,
                "shared_states": self.shared_states,
                "registries": self.registries,
                "backend_settings": self.backend,
                "network_rules": self.network,
                "identities": self.identities,
            },
        });
        let mut data = Map::new();
        for part in [named, json!(self.options), json!(self.urls)] {
            if let Value::Object(fields) = part {
                data.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
            }
        }
        json!({ "type": self.phase, "data": data })
    }
}

/// Finds a field wherever a control plane may have put it.
struct Fields<'a>(&'a Value);

impl Fields<'_> {
    fn kind(&self) -> Option<&str> {
        self.0["type"].as_str()
    }

    fn fencing_token(&self) -> Option<i64> {
        self.0["fencing_token"].as_i64().or(self.0["data"]["fencing_token"].as_i64())
    }

    /// Every value given for `name`: in `data`, our extension, and the container named by the type.
    fn all<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<Vec<T>, String> {
        let container = &self.0[self.kind().unwrap_or_default()];
        [&self.0["data"], &self.0["data"]["outrider"], container]
            .into_iter()
            .map(|place| &place[name])
            .filter(|value| !value.is_null() && value.as_str() != Some(""))
            .map(|value| {
                T::deserialize(value).map_err(|_| format!("the job's `{name}` is not {expected}"))
            })
            .collect()
    }

    fn optional<T: DeserializeOwned>(
        &self,
        name: &str,
        expected: &str,
    ) -> Result<Option<T>, String> {
        Ok(self.all(name, expected)?.into_iter().next())
    }

    fn required<T: DeserializeOwned>(&self, name: &str, expected: &str) -> Result<T, String> {
        self.optional(name, expected)?.ok_or_else(|| format!("the job has no `data.{name}`"))
    }

    fn text<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, String> {
        self.optional(name, "a string")
    }

    /// A flag is true if it is true in any place, because overlooking `refresh_only` would widen
    /// what a run changes.
    fn flag(&self, name: &str) -> Result<bool, String> {
        Ok(self.all(name, "true or false")?.contains(&true))
    }

    fn strings(&self, name: &str) -> Result<Vec<String>, String> {
        let lists = self.all::<Vec<String>>(name, "a list of strings")?;
        Ok(lists.into_iter().find(|list| !list.is_empty()).unwrap_or_default())
    }

    fn job(&self) -> Result<Job, String> {
        let kind = self.kind().ok_or("the job has no `type`")?;
        let phase: Phase = kind
            .parse()
            .map_err(|_| format!("this agent runs plan and apply jobs, not {kind:?} jobs"))?;
        let mut job = Job::new(
            phase,
            self.required("run_id", "an id of letters, digits, `-` and `_`")?,
            &self.required::<String>("organization_name", "a string")?,
            &self.required::<String>("workspace_name", "a string")?,
        );
        if let Some(timeout) = self.text::<String>("timeout")? {
            job.timeout = humantime::parse_duration(&timeout)
                .map_err(|_| "the job's `timeout` is not a duration such as \"1h30m\"")?;
        }
        Ok(Job {
            workspace_id: self.optional("workspace_id", "an id")?,
            working_directory: self.text("working_directory")?.unwrap_or_default(),
            engine: self.engine()?,
            terragrunt: self.optional("terragrunt", "a list of units")?,
            options: self.options()?,
            variables: self.variables()?,
            former_values: self
                .optional("former_values", "a list of variables")?
                .unwrap_or_default(),
            environment: self.environment()?,
            backend: self.optional("backend_settings", "a list of settings")?,
            network: self.optional("network_rules", "a list of rules")?.unwrap_or_default(),
            identities: self.optional("identities", "a map of strings")?.unwrap_or_default(),
            ssh_key: self.text("ssh_key")?,
            token: self.text("token")?,
            shared_states: self.optional("shared_states", "hosts, an API and a token")?,
            registries: self.optional("registries", "a list of registries")?.unwrap_or_default(),
            policies: self.optional("policies", "policy sets and a run")?,
            urls: self.urls()?,
            fencing_token: self.fencing_token(),
            ..job
        })
    }

    fn engine(&self) -> Result<EngineRequest, String> {
        let kind = |name| self.optional::<EngineKind>(name, "\"terraform\" or \"tofu\"");
        Ok(EngineRequest {
            kind: kind("iac_binary")?,
            preferred: kind("preferred_engine")?,
            version: self.text::<String>("terraform_version")?.filter(|pin| pin != "latest"),
            url: self.text("terraform_url")?,
            checksum: self.text("terraform_checksum")?,
        })
    }

    fn options(&self) -> Result<PlanOptions, String> {
        Ok(PlanOptions {
            destroy: self.flag("destroy")?,
            refresh_only: self.flag("refresh_only")?,
            skip_refresh: self.flag("skip_refresh")?,
            validate_only: self.flag("validate_only")?,
            generate_config: self.flag("generate_config")?,
            keep_declarations: self.flag("keep_declarations")?,
            target_addrs: self.strings("target_addrs")?,
            exclude_addrs: self.strings("exclude_addrs")?,
            replace_addrs: self.strings("replace_addrs")?,
            parallelism: self.optional("parallelism", "a whole number")?.filter(|&n: &u32| n > 0),
        })
    }

    fn variables(&self) -> Result<Vec<Variable>, String> {
        /// Values are HCL expressions in both forms.
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Tfvars {
            List(Vec<Variable>),
            Map(BTreeMap<String, Secret>),
        }
        let mut variables = Vec::new();
        for tfvars in self.all("tfvars", "a list of keys and values")? {
            match tfvars {
                Tfvars::List(list) => {
                    variables.extend(list.into_iter().map(|var| Variable { hcl: true, ..var }));
                }
                Tfvars::Map(map) => {
                    variables.extend(map.into_iter().map(|(key, value)| Variable {
                        key,
                        value,
                        hcl: true,
                        sensitive: false,
                    }))
                }
            }
        }
        let typed = self.optional::<Vec<Variable>>("typed_variables", "a list of variables")?;
        variables.extend(typed.into_iter().flatten());
        Ok(variables)
    }

    fn environment(&self) -> Result<Vec<EnvVar>, String> {
        let sensitive = self.strings("sensitive_environment")?;
        let values: Option<BTreeMap<String, Secret>> =
            self.optional("environment", "a map of strings")?;
        Ok(values
            .into_iter()
            .flatten()
            .map(|(key, value)| EnvVar { sensitive: sensitive.contains(&key), key, value })
            .collect())
    }

    fn urls(&self) -> Result<ArtifactUrls, String> {
        Ok(ArtifactUrls {
            configuration: self.text("configuration_version_url")?,
            snapshot: self.text("filesystem_url")?,
            log: self.text("terraform_log_url")?,
            module_list: self.text("module_list_url")?,
            json_plan: self.text("json_plan_url")?,
            provider_schemas: self.text("json_provider_schemas_url")?,
            change_list: self.text("change_list_url")?,
            redacted_plan: self.text("redacted_plan_url")?,
            findings: self.text("policy_findings_url")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn parse(extra_data: Value, container: Value) -> Result<Job, BadJob> {
        let mut data = json!({"run_id": "run-1", "organization_name": "o", "workspace_name": "w"});
        data.as_object_mut().unwrap().extend(extra_data.as_object().unwrap().clone());
        let payload = json!({"type": "plan", "novel": 1, "data": data, "plan": container});
        Job::from_wire(payload.to_string().as_bytes())
    }

    #[test]
    fn an_option_counts_wherever_it_is_set() {
        let job = parse(
            json!({"refresh_only": false, "target_addrs": [], "timeout": "1h30m0.5s"}),
            json!({"refresh_only": true, "target_addrs": ["a.b"], "tfvars": {}}),
        )
        .unwrap();
        assert!(job.options.refresh_only);
        assert_eq!(job.options.target_addrs, ["a.b"]);
        assert_eq!(job.timeout, Duration::from_millis(5_400_500));
    }

    #[test]
    fn a_wrong_field_is_named_and_not_quoted() {
        let bad = parse(json!({"environment": "hunter2"}), json!(null)).unwrap_err();
        assert_eq!(bad.reason, "the job's `environment` is not a map of strings");
        assert_eq!(bad.run_id.unwrap().as_str(), "run-1");
    }

    #[test]
    fn a_run_id_cannot_be_a_path() {
        let bad = parse(json!({"run_id": "../x"}), json!(null)).unwrap_err();
        assert!(bad.reason.contains("`run_id`"), "{bad}");
    }

    #[test]
    fn what_the_server_sends_is_what_the_agent_reads() {
        let mut job = Job::new(Phase::Apply, RunId::random(), "acme", "net");
        job.options.replace_addrs = vec!["a.b".into()];
        job.engine.preferred = Some(EngineKind::Tofu);
        job.variables =
            vec![Variable { key: "k".into(), value: "".into(), hcl: false, sensitive: true }];
        job.environment = vec![EnvVar { key: "E".into(), value: "v".into(), sensitive: true }];
        job.backend = Some(Vec::new());
        job.identities.insert("audience".into(), "token".into());
        job.urls.snapshot = Some("http://127.0.0.1/s".into());

        let read = Job::from_wire(job.to_wire().to_string().as_bytes()).unwrap();

        assert_eq!(read.to_wire(), job.to_wire());
        assert!(read.environment[0].sensitive && read.variables[0].sensitive);
        assert_eq!(read.options, job.options);
    }
}
