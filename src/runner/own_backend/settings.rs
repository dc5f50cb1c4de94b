//! Hands the workspace's backend settings to the engine, none of them on a command line.
//!
//! A saved plan stores whatever `-backend-config` gave. So credentials are passed in another way
//! where the backend has one: they then stay out of the snapshot, and the apply gets its own.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::hcl::is_identifier;
use crate::problem::{Problem, Result};
use crate::protocol::{EnvVar, Variable};
use crate::runner::context::Context;
use crate::runner::engine::Build;
use crate::runner::environment::{Environment, is_secret};
use crate::runner::variables::{assignment, check_expression, mask_variable, quoted};
use crate::runner::workdir::files::write_private;
use crate::runner::workdir::{Workdir, input};

const CONFIG_FILE: &str = "outrider.tfbackend";
const S3_KEY_FILE: &str = "backend-keys";
const S3_PROFILE: &str = "outrider-backend";

/// Settings that are passed in the environment: the backend, the setting and its variable. No
/// provider reads these variables.
const BY_ENVIRONMENT: [(&str, &str, &str); 4] = [
    ("http", "username", "TF_HTTP_USERNAME"),
    ("http", "password", "TF_HTTP_PASSWORD"),
    ("http", "client_private_key_pem", "TF_HTTP_CLIENT_PRIVATE_KEY_PEM"),
    ("s3", "sse_customer_key", "AWS_SSE_CUSTOMER_KEY"),
];

/// S3 settings that go in an AWS profile of their own. In the environment, the AWS provider would
/// use them too.
const S3_KEYS: [(&str, &str); 3] = [
    ("access_key", "aws_access_key_id"),
    ("secret_key", "aws_secret_access_key"),
    ("token", "aws_session_token"),
];

#[derive(Default)]
pub struct BackendSettings {
    /// The settings that the saved plan will hold, as HCL expressions by name.
    frozen: BTreeMap<String, String>,
    environment: Vec<EnvVar>,
    s3_keys: String,
}

impl BackendSettings {
    /// Decides how each of the job's backend settings reaches the engine, and masks the secret
    /// ones.
    pub fn new(
        context: Context<'_>,
        workdir: &Workdir,
        kind: &str,
        engine: &Build,
    ) -> Result<Self> {
        let all = context.job.backend.iter().flatten();
        let latest: BTreeMap<_, _> = all.map(|setting| (&setting.key, setting)).collect();
        let mut sorted = Self::default();
        for setting in latest.into_values() {
            let is_secret = is_secret(&setting.key, setting.value.expose(), setting.sensitive);
            let expression = expression(context, setting, is_secret)?;
            if setting.hcl || !sorted.keep_out_of_plan(setting, kind, engine)? {
                if is_secret {
                    context.log.line(&format!(
                        "warning: the saved plan holds the backend setting `{}`; give it as an environment variable to keep it out",
                        setting.key
                    ));
                }
                sorted.frozen.insert(setting.key.clone(), expression);
            }
        }
        if !sorted.s3_keys.is_empty() {
            let files = format!("[{}]", quoted(&workdir.seen_text(input(S3_KEY_FILE))));
            sorted.frozen.insert("shared_credentials_files".to_owned(), files);
            sorted.frozen.insert("profile".to_owned(), quoted(S3_PROFILE));
        }
        Ok(sorted)
    }

    /// Passes a credential in the environment or a profile. Returns false if the backend has no
    /// such way.
    fn keep_out_of_plan(&mut self, setting: &Variable, kind: &str, engine: &Build) -> Result<bool> {
        let key = setting.key.as_str();
        if let Some((.., name)) = BY_ENVIRONMENT.iter().find(|row| (row.0, row.1) == (kind, key)) {
            let (value, sensitive) = (setting.value.clone(), setting.sensitive);
            self.environment.push(EnvVar { key: (*name).to_owned(), value, sensitive });
            return Ok(true);
        }
        let in_profile = S3_KEYS.iter().find(|(known, _)| *known == key);
        let Some((_, name)) =
            in_profile.filter(|_| kind == "s3" && engine.has_current_s3_backend())
        else {
            return Ok(false);
        };
        let value = setting.value.expose().trim();
        if value.contains(char::is_control) {
            return Err(Problem::new(format!("the backend setting `{key}` has several lines"))
                .hint("set it to the key alone"));
        }
        self.s3_keys += &format!("{name} = {value}\n");
        Ok(true)
    }

    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(self.config()))
    }

    fn config(&self) -> String {
        self.frozen.iter().map(|(key, expression)| assignment(key, expression)).collect()
    }

    pub fn install(
        &self,
        context: Context<'_>,
        workdir: &Workdir,
        environment: &mut Environment,
    ) -> Result<()> {
        write_private(&workdir.real(input(CONFIG_FILE)), self.config())?;
        if !self.s3_keys.is_empty() {
            let profile = format!("[{S3_PROFILE}]\n{}", self.s3_keys);
            write_private(&workdir.real(input(S3_KEY_FILE)), profile)?;
        }
        environment.request(context, &self.environment)
    }

    pub fn flag(workdir: &Workdir) -> String {
        format!("-backend-config={}", workdir.seen_text(input(CONFIG_FILE)))
    }
}

/// Returns the setting as an HCL expression, checked so that it cannot set a second setting.
fn expression(context: Context<'_>, setting: &Variable, is_secret: bool) -> Result<String> {
    let (key, value) = (&setting.key, setting.value.expose());
    if !is_identifier(key) {
        return Err(Problem::new(format!("{key:?} cannot be the name of a backend setting"))
            .hint("name it as in the backend's block, such as `address` or `bucket`"));
    }
    let expression = if setting.hcl { value.to_owned() } else { quoted(value) };
    check_expression(key, &expression)?;
    if is_secret {
        // The engine quotes a line of the file when it refuses it.
        let as_written = if setting.hcl { value } else { &expression[1..expression.len() - 1] };
        context.secrets.add(as_written);
        mask_variable(context.secrets, setting);
    }
    Ok(expression)
}
