//! Logs in to Vault with the identity, keeps the token alive, and revokes it when the job ends.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Client, ClientBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::installer::{DIRECTORY, Installer, identity, place, role};
use crate::egress::Egress;
use crate::logs::Log;
use crate::net::{CallError, Network, Repeat, read_body, send, with_retries};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::{Login, Secret, Service};
use crate::runner::workdir::{Workdir, input};

pub const TOKEN_FILE: &str = "vault-token";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const REVOKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct VaultSession {
    vault: Vault,
    token: Secret,
    log: Log,
    renewal: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Vault {
    client: Client,
    address: String,
    namespace: String,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Grant {
    client_token: Secret,
    lease_duration: u64,
    renewable: bool,
}

/// Logs in for each Vault provider configuration. Each session is added to `sessions` at once, so
/// that it is revoked even if a later login fails.
pub async fn install(
    installer: &mut Installer<'_>,
    sessions: &mut Vec<VaultSession>,
) -> Result<()> {
    let context = installer.context;
    let mut described = Vec::new();
    for login in context.job.logins(Service::Vault) {
        let (role, identity) = (role(&login, "ROLE")?, identity(context.job, login.audience())?);
        let (client, ca_file) = client(installer, &login)?;
        let vault = Vault::at(&login, client, installer.egress).await?;
        let mount = login.setting("AUTH_PATH").unwrap_or("jwt").trim_matches('/');
        let grant = vault
            .grant(&format!("auth/{mount}/login"), None, json!({"role": role, "jwt": identity}))
            .await
            .explain(format_args!("cannot log in to Vault as the role {role:?}"))
            .hint("check the address and the auth path, and the audience and claims that the role is bound to")?;
        let token = grant.client_token.clone();
        context.secrets.add(token.expose());
        let renewal = tokio::spawn(vault.clone().keep_alive(grant, context.log.clone()));
        sessions.push(VaultSession {
            vault: vault.clone(),
            token: token.clone(),
            log: context.log.clone(),
            renewal: AbortOnDropHandle::new(renewal),
        });

        let token_file = installer.write(&place(&login, TOKEN_FILE)?, token.expose())?;
        if login.tag().is_none() {
            let variables = [
                ("VAULT_ADDR", vault.address.as_str()),
                ("VAULT_TOKEN", token.expose()),
                ("VAULT_NAMESPACE", &vault.namespace),
                ("VAULT_CACERT", &ca_file),
            ];
            for (name, value) in variables.into_iter().filter(|(_, value)| !value.is_empty()) {
                installer.export(name, value)?;
            }
            // The token is short-lived already, and its role may not be allowed to make others.
            installer.export("TERRAFORM_VAULT_SKIP_CHILD_TOKEN", "true")?;
        }
        let fields = json!({
            "token_filename": token_file, "address": vault.address,
            "namespace": vault.namespace, "ca_cert_file": ca_file,
        });
        described.push((login, fields));
    }
    installer.describe(Service::Vault, described)
}

/// Returns an HTTP client that trusts the login's own CA, and the run's path to that CA's file. The
/// path is empty if the login has no CA.
fn client(installer: &Installer<'_>, login: &Login<'_>) -> Result<(ClientBuilder, String)> {
    let settings = installer.context.settings;
    let Some(encoded) = login.setting("ENCODED_CACERT") else {
        return Ok((settings.network.builder()?, String::new()));
    };
    let refused = || {
        Problem::new(format!("{} holds no certificate", login.variable_name("ENCODED_CACERT")))
            .hint("set it to the output of `base64 < ca.pem`")
    };
    let encoded: String = encoded.split_whitespace().collect();
    let place = place(login, "vault-ca")?;
    let seen = installer.write(&place, BASE64_STANDARD.decode(encoded).map_err(|_| refused())?)?;
    let network =
        Network { ca_file: Some(installer.workdir.real(place)), ..settings.network.clone() };
    Ok((network.builder().map_err(|_| refused())?, seen))
}

impl Vault {
    async fn at(
        login: &Login<'_>,
        mut client: ClientBuilder,
        egress: Option<&Egress>,
    ) -> Result<Self> {
        let is_http = |text: &&str| {
            url::Url::parse(text).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
        };
        let address = login.setting("ADDR").filter(is_http).ok_or_else(|| {
            Problem::new(format!("{} is not Vault's address", login.variable_name("ADDR")))
                .hint("set it to a URL such as https://vault.example.com:8200")
        })?;
        let timeout = match login.setting("CLIENT_TIMEOUT") {
            None => DEFAULT_TIMEOUT,
            Some(text) => (text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into())))
                .or_else(|_| humantime::parse_duration(text))
                .explain(format_args!("cannot read {}", login.variable_name("CLIENT_TIMEOUT")))
                .hint("write it as 30s")?,
        };
        // The job names the address, and the agent would send the job's identity there.
        if let Some(egress) = egress {
            client = egress
                .restrict(client, address)
                .await
                .explain("cannot reach Vault under the network rules")
                .hint("allow Vault's host and port")?;
        }
        Ok(Self {
            client: client.build()?,
            address: address.trim_end_matches('/').to_owned(),
            namespace: login.setting("NAMESPACE").unwrap_or_default().to_owned(),
            timeout,
        })
    }

    async fn post(
        &self,
        path: &str,
        token: Option<&Secret>,
        body: &Value,
    ) -> Result<Vec<u8>, CallError> {
        let mut request = self.client.post(format!("{}/v1/{path}", self.address));
        if !self.namespace.is_empty() {
            request = request.header("x-vault-namespace", &self.namespace);
        }
        if let Some(token) = token {
            request = request.header("x-vault-token", token.expose());
        }
        read_body(send(request.timeout(self.timeout).json(body)).await?, MAX_ANSWER_BYTES).await
    }

    async fn grant(&self, path: &str, token: Option<&Secret>, body: Value) -> Result<Grant> {
        #[derive(Deserialize)]
        struct Answer {
            auth: Grant,
        }
        let answer =
            with_retries(self.timeout, Repeat::Idempotent, || self.post(path, token, &body))
                .await?;
        let answer: Answer = serde_json::from_slice(&answer)
            .map_err(|_| Problem::new("the answer holds no token"))?;
        Ok(answer.auth)
    }

    /// Renews the token halfway through each lease. A failed renewal is retried until the token
    /// expires.
    async fn keep_alive(self, first: Grant, log: Log) {
        let Grant { client_token: token, lease_duration, renewable } = first;
        if !renewable || lease_duration == 0 {
            return;
        }
        let mut left = Duration::from_secs(lease_duration);
        let mut cause = "it has reached its role's token_max_ttl".to_owned();
        while left > Duration::from_secs(1) {
            tokio::time::sleep(left / 2).await;
            let asked = std::time::Instant::now();
            left = match self.grant("auth/token/renew-self", Some(&token), json!({})).await {
                Ok(grant) => Duration::from_secs(grant.lease_duration),
                Err(problem) => {
                    problem.message().clone_into(&mut cause);
                    (left / 2).saturating_sub(asked.elapsed())
                }
            };
        }
        log.line(&format!("warning: the Vault token is expiring: {cause}"));
    }
}

impl VaultSession {
    pub async fn end(self) {
        let Self { vault, token, log, renewal } = self;
        drop(renewal);
        let vault = Vault { timeout: REVOKE_TIMEOUT, ..vault };
        if let Err(error) = vault.post("auth/token/revoke-self", Some(&token), &json!({})).await {
            let cause = error.problem.message();
            log.line(&format!("warning: the Vault token lives until it expires, since it could not be revoked: {cause}"));
        }
    }
}

/// The tokens that this job got by logging in to Vault.
pub fn vault_tokens(workdir: &Workdir) -> Vec<String> {
    let files = workdir.real(input(DIRECTORY)).read_dir().into_iter().flatten().flatten();
    files
        .filter(|file| file.file_name().to_string_lossy().starts_with(TOKEN_FILE))
        .flat_map(|file| std::fs::read_to_string(file.path()))
        .collect()
}
