//! The run's environment. It starts empty: nothing of the agent's own is inherited unless named.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::context::Context;
use super::local_backend;
use super::workdir::{HOME, INPUTS, TMP, Workdir};
use crate::cli_args::{self, CliArgs};
use crate::problem::{Problem, Result};
use crate::protocol::EnvVar;

pub type Variables = BTreeMap<String, String>;

/// The kernel's limit for one `NAME=value`.
const MAX_ENTRY_BYTES: usize = (128 << 10) - 1;

/// Variables that a job may not set, because the agent's control of state and providers rests on
/// them.
const RESERVED: &[&str] = &[
    "PWD",
    "TERRAFORM_CONFIG",
    "TF_CLI_CONFIG_FILE",
    "TF_DATA_DIR",
    "TF_INPUT",
    "TF_PLUGIN_CACHE_DIR",
    "TF_WORKSPACE",
    "TMPDIR",
    "TOFU_CONFIG",
];

/// Words that mark a variable as a credential. Control planes often do not flag credentials as
/// sensitive.
const CREDENTIAL_WORDS: &[&str] = &[
    "ACCESS_KEY",
    "API_KEY",
    "APIKEY",
    "CREDENTIALS",
    "CUSTOMER_KEY",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATE_KEY",
    "SECRET",
    "TOKEN",
];
const MIN_GUESSED_SECRET_BYTES: usize = 8;

pub struct Environment {
    /// Set by the agent and its operator.
    trusted: Variables,
    /// Set by the job and by hooks. These override the trusted ones.
    requested: Variables,
}

impl Environment {
    /// `inputs` are the variables that point at the files which the agent wrote for the run.
    pub fn new(
        context: Context<'_>,
        workdir: &Workdir,
        path: &[PathBuf],
        inputs: Variables,
    ) -> Result<Self> {
        let Context { job, settings, .. } = context;
        let mut trusted = inputs;
        let mut set = |name: &str, value: &str| trusted.insert(name.to_owned(), value.to_owned());
        set("PATH", &std::env::join_paths(path)?.to_string_lossy());
        set("HOME", &workdir.seen_text(HOME));
        set("TMPDIR", &workdir.seen_text(TMP));
        set("LANG", "C.UTF-8");
        set("CHECKPOINT_DISABLE", "1");
        set("GIT_TERMINAL_PROMPT", "0");
        set("TF_IN_AUTOMATION", "1");
        set("TF_INPUT", "0");
        if job.carries_state() {
            set("TF_WORKSPACE", &job.workspace);
        }
        set("TFE_RUN_ID", job.run_id.as_str());
        let slug = format!("{}/{}", job.organization, job.workspace);
        let workspace_id = job.workspace_id.as_ref().map(|id| ("TFC_WORKSPACE_ID", id.as_str()));
        let about_run = [
            ("TFC_RUN_ID", job.run_id.as_str()),
            ("TFC_WORKSPACE_NAME", &job.workspace),
            ("TFC_WORKSPACE_SLUG", &slug),
        ];
        for (name, value) in about_run.into_iter().chain(workspace_id) {
            set(name, value);
            set(&format!("TF_VAR_{name}"), value);
        }
        for (name, value) in settings.network.proxy_variables() {
            set(name, value);
            set(&name.to_lowercase(), value);
        }
        admit(context, &settings.passed_environment, &mut trusted)?;
        let mut environment = Self { trusted, requested: Variables::new() };
        environment.request(context, &job.environment)?;
        // The `tfe` provider finds this host's address and token in the CLI configuration. A token
        // of the run's own may be meant for the provider's default host, and must not be sent here.
        let host = job.shared_states.as_ref().and_then(|shared| shared.hosts.first());
        if let Some(host) = host.filter(|_| environment.get("TFE_TOKEN").is_none()) {
            environment.suggest([("TFE_HOSTNAME".to_owned(), host.clone())].into());
        }
        Ok(environment)
    }

    pub fn request(&mut self, context: Context<'_>, variables: &[EnvVar]) -> Result<()> {
        admit(context, variables, &mut self.requested)
    }

    /// The variables that the operator has not set.
    pub fn requested_names(&self) -> impl Iterator<Item = &str> {
        self.requested.keys().map(String::as_str)
    }

    /// Sets a value of the agent's own without masking it, whatever its name suggests.
    pub fn set_plain(&mut self, name: String, value: String) {
        self.requested.insert(name, value);
    }

    /// Names a proxy in place of the operator's.
    pub fn use_proxy(&mut self, variables: impl IntoIterator<Item = (&'static str, String)>) {
        for (name, value) in variables {
            self.trusted.insert(name.to_lowercase(), value.clone());
            self.trusted.insert(name.to_owned(), value);
        }
    }

    /// Sets defaults, which the operator's values and the job's override.
    pub fn suggest(&mut self, variables: Variables) {
        for (name, value) in variables {
            self.trusted.entry(name).or_insert(value);
        }
    }

    pub fn all(&self) -> Variables {
        self.trusted.clone().into_iter().chain(self.requested.clone()).collect()
    }

    /// The environment without `TF_CLI_ARGS*`, for commands that the user never typed and that may
    /// reject those flags.
    pub fn without_cli_args(&self) -> Variables {
        self.all().into_iter().filter(|(name, _)| !name.starts_with("TF_CLI_ARGS")).collect()
    }

    /// Whether the job changes how `init` works, so that what it fetches is not to be cached.
    pub fn steers_init(&self) -> bool {
        self.requested.keys().any(|name| steers_init(name))
    }

    /// An environment without those of the job's variables that could make `init` start a program.
    pub fn for_clean_init(&self, workdir: &Workdir) -> Variables {
        let harmless = |name: &str| {
            name.starts_with("TF_VAR_") || name.starts_with("TF_TOKEN_") || name == "TF_LOG"
        };
        let requested = self.requested.clone().into_iter();
        let kept = requested.filter(|(name, _)| harmless(name) || steers_init(name));
        // Use a read-only home: in the run's own, an earlier step could have named a credentials
        // helper.
        let home = ("HOME".to_owned(), workdir.seen_text(INPUTS));
        self.trusted.clone().into_iter().chain(kept).chain([home]).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.requested.get(name).or(self.trusted.get(name)).map(String::as_str)
    }

    /// Splits the variable `name`, which is `TF_CLI_ARGS` or `TF_CLI_ARGS_<command>`.
    pub fn cli_args(&self, name: &str) -> CliArgs {
        self.get(name).and_then(CliArgs::split).unwrap_or_default()
    }

    /// Whether `TF_CLI_ARGS` or `TF_CLI_ARGS_<command>` passes `flag`.
    pub fn passes(&self, command: &str, flag: &str) -> bool {
        ["TF_CLI_ARGS", &format!("TF_CLI_ARGS_{command}")]
            .into_iter()
            .any(|name| self.cli_args(name).flags().any(|passed| passed.name == flag))
    }
}

fn steers_init(name: &str) -> bool {
    matches!(name, "TF_CLI_ARGS" | "TF_CLI_ARGS_init" | "SSL_CERT_FILE" | "SSL_CERT_DIR")
        || name.to_uppercase().ends_with("_PROXY")
}

/// Tells the masker of a variable that is, or looks like, a credential.
pub fn mask_if_secret(context: Context<'_>, variable: &EnvVar) {
    let (name, value) = (variable.key.as_str(), variable.value.expose());
    if variable.sensitive && name.starts_with("TF_VAR_") {
        context.secrets.add_untyped(value);
    }
    if is_secret(name, value, variable.sensitive) {
        context.secrets.add_credential(value);
    }
}

pub fn is_secret(name: &str, value: &str, marked_sensitive: bool) -> bool {
    let name = name.to_uppercase();
    let names_a_place = ["_FILE", "_FILES", "_PATH", "_DIR", "_NAME", "_URL", "_URI"]
        .iter()
        .any(|suffix| name.ends_with(suffix))
        || name == "GOOGLE_APPLICATION_CREDENTIALS";
    let looks_secret = CREDENTIAL_WORDS.iter().any(|word| name.contains(word)) && !names_a_place;
    marked_sensitive || (looks_secret && value.len() >= MIN_GUESSED_SECRET_BYTES)
}

fn admit(context: Context<'_>, variables: &[EnvVar], into: &mut Variables) -> Result<()> {
    for variable in variables {
        mask_if_secret(context, variable);
        let (name, value) = (variable.key.as_str(), variable.value.expose());
        check(name, value)?;
        for warning in cli_args::check(name, value)? {
            context.log.line(&format!("warning: {warning}"));
        }
        let carries_state = context.job.carries_state();
        local_backend::refuse_encryption(
            carries_state && name == "TF_ENCRYPTION" && !value.is_empty(),
        )?;
        // With its own backend, a job may set `TF_WORKSPACE` to choose among that backend's
        // workspaces.
        if RESERVED.contains(&name) && (carries_state || name != "TF_WORKSPACE") {
            context.log.line(&format!("warning: {name} is ignored, since the agent decides it"));
        } else {
            into.insert(name.to_owned(), value.to_owned());
        }
    }
    Ok(())
}

fn check(name: &str, value: &str) -> Result<()> {
    let refuse = |why: &str, hint: &str| {
        Err(Problem::new(format!("the environment variable {name:?} {why}")).hint(hint))
    };
    if name.is_empty() || name.contains(['=', '\0']) {
        return refuse("has no valid name", "rename it without `=`");
    }
    if value.contains('\0') || name.len() + value.len() >= MAX_ENTRY_BYTES {
        return refuse(
            "holds a NUL or is larger than 128 KiB",
            "pass the value as a Terraform variable",
        );
    }
    Ok(())
}
