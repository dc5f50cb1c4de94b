//! Flags that say where the server keeps its data. Secrets have variables only.

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::database_url::DatabaseUrl;
use super::network::http_url;
use super::settings::setting;
use crate::problem::{Explain, Problem, Result};
use crate::protocol::Secret;
use crate::server::{
    Bucket, Database, Encryption, Objects, Password, Storage, period, read_certificates,
};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum ObjectStorage {
    /// blobs/ in the data directory
    Disk,
    /// Amazon S3, or a server that speaks its API
    S3,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Storage")]
pub struct StorageArgs {
    /// Use the PostgreSQL primary among these, with the password in TFE_DATABASE_PASSWORD
    /// [default: SQLite]
    #[arg(long, env = "TFE_DATABASE_HOST", value_name = "HOST[:PORT],...")]
    database_host: Option<String>,

    /// The database on that host [default: outrider]
    #[arg(long, env = "TFE_DATABASE_NAME", value_name = "NAME")]
    database_name: Option<String>,

    /// The user to connect as [default: outrider]
    #[arg(long, env = "TFE_DATABASE_USER", value_name = "NAME")]
    database_user: Option<String>,

    /// More for the connection, such as sslmode=verify-full
    #[arg(long, env = "TFE_DATABASE_PARAMETERS", value_name = "K=V&K=V")]
    database_parameters: Option<String>,

    /// Where configurations, snapshots, plans and states go [default: s3 if a bucket is named]
    #[arg(long, env = "TFE_OBJECT_STORAGE_TYPE", value_name = "TYPE")]
    object_storage: Option<ObjectStorage>,

    /// The bucket, with the key in TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID and _SECRET_ACCESS_KEY
    #[arg(long, env = "TFE_OBJECT_STORAGE_S3_BUCKET", value_name = "NAME")]
    s3_bucket: Option<String>,

    /// The bucket's region
    #[arg(long, env = "TFE_OBJECT_STORAGE_S3_REGION", value_name = "NAME")]
    #[arg(default_value = "us-east-1")]
    s3_region: String,

    /// The S3 server [default: Amazon's]
    #[arg(long, env = "TFE_OBJECT_STORAGE_S3_ENDPOINT", value_name = "URL")]
    #[arg(value_parser = http_url)]
    s3_endpoint: Option<String>,

    /// Take the bucket's credentials from AWS_* variables, or else from the instance's role
    #[arg(long, env = "TFE_OBJECT_STORAGE_S3_USE_INSTANCE_PROFILE")]
    s3_use_instance_profile: bool,

    /// Have S3 encrypt each object too [default: as the bucket is set up]
    #[arg(long, env = "TFE_OBJECT_STORAGE_S3_SERVER_SIDE_ENCRYPTION", value_name = "METHOD")]
    s3_server_side_encryption: Option<String>,

    /// The KMS key for that [default: the account's own for S3]
    #[arg(long, env = "TFE_OBJECT_STORAGE_S3_SERVER_SIDE_ENCRYPTION_KMS_KEY_ID")]
    #[arg(value_name = "ID")]
    s3_kms_key_id: Option<String>,

    /// Keep blobs this long after their last use, so that a backup under way finds them
    #[arg(long, env = "OUTRIDER_DELETION_DELAY", value_name = "DURATION", value_parser = period)]
    deletion_delay: Option<Duration>,

    /// PEM certificates to trust beside the public ones, for the database and the bucket too
    #[arg(long, env = "TFE_TLS_CA_BUNDLE_FILE", value_name = "FILE")]
    pub tls_ca_bundle_file: Option<PathBuf>,
}

/// Reads a secret setting, without the white space that files and templates leave around it.
pub(super) fn secret(name: &str) -> Option<Secret> {
    let value = setting(name)?;
    let value = value.to_string_lossy();
    Some(value.trim()).filter(|value| !value.is_empty()).map(Secret::from)
}

impl StorageArgs {
    pub fn storage(&self, data_dir: &Path) -> Result<Storage> {
        let (database, _) = self.database(data_dir)?;
        Ok(Storage {
            objects: self.objects(data_dir)?,
            password: password(self.has_postgres(), data_dir)?,
            deletion_delay: self.deletion_delay.unwrap_or_default(),
            database,
        })
    }

    /// Warnings about the database's parameters. Errors in them are returned by [`Self::storage`].
    pub fn warnings(&self) -> Vec<Problem> {
        self.database(Path::new("")).map(|(_, warnings)| warnings).unwrap_or_default()
    }

    pub fn has_bucket(&self) -> bool {
        self.object_storage.map_or(self.s3_bucket.is_some(), |kind| kind == ObjectStorage::S3)
    }

    pub fn uses_instance_profile(&self) -> bool {
        self.s3_use_instance_profile
    }

    pub fn has_postgres(&self) -> bool {
        self.database_host.is_some() || secret("OUTRIDER_DATABASE_URL").is_some()
    }

    fn database(&self, data_dir: &Path) -> Result<(Database, Vec<Problem>)> {
        let password = secret("TFE_DATABASE_PASSWORD");
        let mut url = match (secret("OUTRIDER_DATABASE_URL"), &self.database_host) {
            (Some(url), None) => DatabaseUrl::parse(url.expose())
                .ok_or_else(|| Problem::new("OUTRIDER_DATABASE_URL is not a PostgreSQL URL"))
                .hint("write postgres://USER:PASSWORD@HOST/NAME, with percent-encoding")?,
            (None, Some(host)) => self.url_of(host.trim())?,
            (Some(_), Some(_)) => {
                return Err(Problem::new(
                    "OUTRIDER_DATABASE_URL and TFE_DATABASE_HOST are both set",
                )
                .hint("keep one of them"));
            }
            (None, None) if self.database_name.is_some() || password.is_some() => {
                return Err(Problem::new("TFE_DATABASE_HOST is missing")
                    .hint("set it, or for SQLite unset the other TFE_DATABASE_* variables"));
            }
            (None, None) => {
                return Ok((Database::Sqlite(data_dir.join("outrider.db")), Vec::new()));
            }
        };
        let given = self.database_parameters.as_deref().unwrap_or_default();
        for (key, value) in url::form_urlencoded::parse(given.trim().as_bytes()) {
            url.set(&key, &value);
        }
        if let Some(password) = password {
            url.set("password", password.expose());
        }
        url.resolve(self.tls_ca_bundle_file.as_deref())
    }

    fn url_of(&self, host: &str) -> Result<DatabaseUrl> {
        let [user, name] = [&self.database_user, &self.database_name].map(|given| {
            utf8_percent_encode(given.as_deref().map_or("outrider", str::trim), NON_ALPHANUMERIC)
                .to_string()
                .replace("%5F", "_")
                .replace("%2D", "-")
        });
        DatabaseUrl::parse(&format!("postgres://{user}@{host}/{name}"))
            .filter(|_| !host.contains(['/', '@', '?', '#']))
            .ok_or_else(|| Problem::new("TFE_DATABASE_HOST is not a host"))
            .hint("write HOST or HOST:PORT, or give a URL as OUTRIDER_DATABASE_URL")
    }

    fn objects(&self, data_dir: &Path) -> Result<Objects> {
        let name = match (self.object_storage, &self.s3_bucket) {
            (Some(ObjectStorage::Disk), _) | (None, None) => {
                return Ok(Objects::Disk(data_dir.join("blobs")));
            }
            (_, Some(name)) => name.trim().to_owned(),
            (_, None) => {
                return Err(Problem::new("no bucket is named for S3")
                    .hint("set TFE_OBJECT_STORAGE_S3_BUCKET"));
            }
        };
        let id = secret("TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID").map(|id| id.expose().to_owned());
        let access_key = id.zip(secret("TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY"));
        if access_key.is_none() && !self.s3_use_instance_profile {
            return Err(Problem::new(format!("there are no credentials for the bucket `{name}`"))
                .hint(
                    "set TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID and _SECRET_ACCESS_KEY, or \
                     TFE_OBJECT_STORAGE_S3_USE_INSTANCE_PROFILE=true",
                ));
        }
        // A CA bundle that cannot be read is skipped here, because a start-up check reports it.
        let roots = self.tls_ca_bundle_file.iter().flat_map(|file| read_certificates(file));
        Ok(Objects::S3(Bucket {
            name,
            region: self.s3_region.trim().to_owned(),
            endpoint: self.s3_endpoint.clone(),
            access_key: access_key.filter(|_| !self.s3_use_instance_profile),
            private_roots: roots.flatten().map(|root| root.to_vec()).collect(),
        }))
    }

    pub(super) fn encryption(&self) -> Result<Option<Encryption>> {
        const NAME: &str = "TFE_OBJECT_STORAGE_S3_SERVER_SIDE_ENCRYPTION";
        let kms_key = self.s3_kms_key_id.as_deref().map(|id| id.trim().to_owned());
        let given = self.s3_server_side_encryption.as_deref().map(|it| it.trim().to_lowercase());
        let method = match (given.as_deref(), &kms_key) {
            _ if !self.has_bucket() => return Ok(None),
            (None, None) => return Ok(None),
            (Some("aes256"), None) => "AES256",
            (Some("aws:kms") | None, _) => "aws:kms",
            (Some("aws:kms:dsse"), _) => "aws:kms:dsse",
            (Some("aes256"), Some(_)) => {
                return Err(Problem::new(format!("AES256 takes no {NAME}_KMS_KEY_ID"))
                    .hint(format!("unset that, or set {NAME}=aws:kms")));
            }
            _ => {
                return Err(Problem::new(format!("{NAME} names no method that S3 has"))
                    .hint("use AES256, aws:kms or aws:kms:dsse"));
            }
        };
        Ok(Some(Encryption { method, kms_key }))
    }
}

fn password(has_postgres: bool, data_dir: &Path) -> Result<Password> {
    match secret("TFE_ENCRYPTION_PASSWORD") {
        Some(current) => {
            let previous = secret("OUTRIDER_PREVIOUS_ENCRYPTION_PASSWORD");
            Ok(Password::Given { current, previous })
        }
        // A generated key file would be lost with the server's allocation, and leave all state
        // unreadable.
        None if has_postgres => Err(Problem::new("PostgreSQL needs TFE_ENCRYPTION_PASSWORD")
            .hint("make one with `openssl rand -hex 32`, and keep a copy apart from the backups")),
        None => Ok(Password::KeyFile(data_dir.join("encryption.key"))),
    }
}
