//! Reads and locks a state where the `s3` or the `http` backend keeps it.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{Certificate, ClientOptions, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::backend_settings::Settings;
use super::files::nameless_file;
use crate::folder::{DEFAULT_WORKSPACE, selected_workspace};
use crate::net::{CallError, Network, Repeat, download, read_body, require_success, with_retries};
use crate::problem::{Explain, Problem, Result};
use crate::protocol::MAX_STATE_BYTES;

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_LOCK_BYTES: usize = 1 << 20;
/// The id of a cut-over's lock, which `terraform force-unlock` takes.
const LOCK_ID: &str = "moved-to-outrider";
const BY_PIPE: &str = "run `terraform state pull | outrider migrate state --workspace NAME -`";

pub(super) enum Backend {
    S3 {
        store: AmazonS3,
        bucket: String,
        key: Key,
        has_lock_file: bool,
    },
    Http {
        client: Client,
        address: Url,
        lock: Option<(Method, Url)>,
        login: Option<(String, String)>,
    },
}

impl Backend {
    pub fn open(
        folder: &Path,
        kind: &str,
        given: &[(String, String)],
        network: &Network,
    ) -> Result<Self> {
        let open = match kind {
            "s3" => s3,
            "http" => http,
            _ => {
                return Err(Problem::new(format!("the backend `{kind}` cannot be read directly"))
                    .hint(BY_PIPE));
            }
        };
        open(&Settings::read(folder, kind, given)?, folder, network)
    }

    /// Where the state is, without any credential.
    pub fn place(&self) -> String {
        match self {
            Self::S3 { bucket, key, .. } => format!("s3://{bucket}/{key}"),
            Self::Http { address, .. } => {
                format!("{}{}", address.origin().ascii_serialization(), address.path())
            }
        }
    }

    pub async fn download(&self) -> Result<File> {
        let (file, path) = nameless_file()?;
        match self {
            Self::S3 { store, key, .. } => {
                let object = store.get(key).await?;
                if object.meta.size > MAX_STATE_BYTES {
                    return Err(Problem::new(format!(
                        "it is larger than {} MiB",
                        MAX_STATE_BYTES >> 20
                    )));
                }
                let (mut chunks, mut out) =
                    (object.into_stream(), tokio::fs::File::create(&path).await?);
                while let Some(chunk) = chunks.try_next().await? {
                    out.write_all(&chunk).await?;
                }
                out.flush().await?;
            }
            Self::Http { client, address, login, .. } => {
                let request = || with_login(client.get(address.clone()), login);
                let attempt = || download(request(), &path, MAX_STATE_BYTES);
                with_retries(PATIENCE, Repeat::Idempotent, attempt).await?;
            }
        }
        Ok(file)
    }

    pub fn can_lock(&self) -> bool {
        matches!(self, Self::S3 { has_lock_file: true, .. } | Self::Http { lock: Some(_), .. })
    }

    /// Takes the engines' own lock, so that whoever tries to apply there is shown `pointer`.
    pub async fn lock(&self, pointer: &str) -> Result<()> {
        let lock = json!({
            "ID": LOCK_ID,
            "Operation": "outrider migrate",
            "Info": pointer,
            "Who": "outrider",
            "Version": "",
            "Created": Timestamp::now(),
            "Path": self.place(),
        });
        let held: Vec<u8> = match self {
            Self::S3 { store, key, .. } => {
                let key = Key::parse(format!("{key}.tflock"))?;
                match store.put_opts(&key, lock.to_string().into(), PutMode::Create.into()).await {
                    Err(object_store::Error::AlreadyExists { .. }) => {
                        store.get(&key).await?.bytes().await?.into()
                    }
                    put => return Ok(put.map(drop)?),
                }
            }
            Self::Http { client, lock: Some((method, url)), login, .. } => {
                let request = with_login(client.request(method.clone(), url.clone()), login);
                let answer =
                    request.json(&lock).timeout(PATIENCE).send().await.map_err(CallError::from)?;
                if ![StatusCode::CONFLICT, StatusCode::LOCKED].contains(&answer.status()) {
                    return Ok(require_success(answer).await.map(drop)?);
                }
                read_body(answer, MAX_LOCK_BYTES).await?
            }
            Self::Http { .. } => return Err(Problem::new("it has no `lock_address`")),
        };
        let held: Value = serde_json::from_slice(&held).unwrap_or_default();
        if held["ID"] == LOCK_ID && held["Info"] == pointer {
            return Ok(());
        }
        let holder = held["Who"].as_str().unwrap_or("somebody");
        Err(Problem::new(format!("{:.100} holds its lock", holder.escape_debug().to_string()))
            .hint("repeat the command once that is free"))
    }
}

fn with_login(request: RequestBuilder, login: &Option<(String, String)>) -> RequestBuilder {
    login.iter().fold(request, |request, (name, password)| request.basic_auth(name, Some(password)))
}

fn refuse(settings: &Settings, names: &[&str]) -> Result<()> {
    match settings.first_of(names) {
        Some(name) => {
            Err(Problem::new(format!("only the engine can use the backend's `{name}`"))
                .hint(BY_PIPE))
        }
        None => Ok(()),
    }
}

fn s3(settings: &Settings, folder: &Path, network: &Network) -> Result<Backend> {
    refuse(settings, &["sse_customer_key"])?;
    let (bucket, key) = (settings.require("bucket", &[])?, settings.require("key", &[])?);
    let workspace = selected_workspace(folder)?;
    let key = if workspace == DEFAULT_WORKSPACE {
        key
    } else {
        let prefix = settings.get("workspace_key_prefix", &[]).unwrap_or_else(|| "env:".to_owned());
        format!("{prefix}/{workspace}/{key}")
    };
    // Only keys are used, so that no profile or role of the machine is taken by surprise.
    let id = settings.get("access_key", &["AWS_ACCESS_KEY_ID"]);
    let (id, secret) = id.zip(settings.get("secret_key", &["AWS_SECRET_ACCESS_KEY"])).ok_or_else(|| {
        Problem::new("there is no access key for S3")
            .hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as `aws configure export-credentials --format env` prints them")
    })?;
    let variables = ["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"];
    let endpoint =
        settings.get("endpoints.s3", &[]).or_else(|| settings.get("endpoint", &variables));
    let mut options = ClientOptions::new()
        .with_timeout_disabled()
        .with_read_timeout(PATIENCE)
        .with_allow_http(endpoint.as_ref().is_some_and(|url| url.starts_with("http:")));
    for root in network.private_roots()? {
        options = options.with_root_certificate(Certificate::from_der(&root)?);
    }
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(&bucket)
        .with_region(settings.require("region", &["AWS_REGION", "AWS_DEFAULT_REGION"])?)
        .with_access_key_id(id)
        .with_secret_access_key(secret)
        .with_client_options(options)
        .with_retry(RetryConfig { retry_timeout: PATIENCE, ..RetryConfig::default() });
    builder = settings
        .get("token", &["AWS_SESSION_TOKEN"])
        .into_iter()
        .fold(builder, AmazonS3Builder::with_token);
    builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
    let has_lock_file = settings.get("use_lockfile", &[]).is_some_and(|it| it == "true");
    Ok(Backend::S3 { store: builder.build()?, bucket, key: Key::parse(key)?, has_lock_file })
}

fn http(settings: &Settings, _: &Path, network: &Network) -> Result<Backend> {
    refuse(settings, &["client_c", "client_private_key_pem", "headers", "skip_cert_verification"])?;
    let address = settings.require("address", &["TF_HTTP_ADDRESS"])?;
    let method =
        settings.get("lock_method", &["TF_HTTP_LOCK_METHOD"]).unwrap_or_else(|| "LOCK".to_owned());
    let lock = match settings.get("lock_address", &["TF_HTTP_LOCK_ADDRESS"]) {
        Some(url) => Some((method.parse()?, Url::parse(&url).explain("`lock_address` is no URL")?)),
        None => None,
    };
    let password = settings.get("password", &["TF_HTTP_PASSWORD"]).unwrap_or_default();
    Ok(Backend::Http {
        // The password must not follow a redirect to another host.
        client: network.builder()?.redirect(Policy::none()).build()?,
        address: Url::parse(&address).explain("`address` is no URL")?,
        lock,
        login: settings.get("username", &["TF_HTTP_USERNAME"]).map(|name| (name, password)),
    })
}
