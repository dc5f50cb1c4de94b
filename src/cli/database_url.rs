//! PostgreSQL's URL and its parameters, read as libpq reads them.

use std::path::Path;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::problem::{Explain, Problem, Result};
use crate::server::{Database, read_certificates};

/// The parameters that are accepted. The driver would ignore any other, and log it with its value,
/// which may be a secret.
const PARAMETERS: &[&str] = &[
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "channel_binding",
    "connect_timeout",
    "target_session_attrs",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
/// Parameters that are accepted only with these values, which ask for what the server does anyway.
const NO_OP_PARAMETERS: [(&str, &[&str]); 6] = [
    // The server writes, so it looks for the primary under each of these.
    ("target_session_attrs", &["read-write", "primary", "any"]),
    ("load_balance_hosts", &["disable"]),
    ("client_encoding", &["UTF8", "UTF-8"]),
    ("gssencmode", &["disable", "prefer"]),
    ("sslnegotiation", &["postgres"]),
    ("sslsni", &["1"]),
];
/// The variables that libpq falls back on, for the parameters that are not left to the driver.
const DEFAULTS: [(&str, &str); 5] = [
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];
const SSL_MODES: &[&str] = &["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

pub(super) struct DatabaseUrl {
    /// The URL, with its first host only.
    url: Url,
    /// The hosts and the database's name.
    name: String,
    /// If a parameter comes twice, the later value counts.
    parameters: Vec<(String, String)>,
}

impl DatabaseUrl {
    /// The URL may name several hosts, as in `postgres://USER@HOST:PORT,HOST:PORT/NAME`.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let of_host = |host: &str| Url::parse(&format!("{scheme}://{user}{}{tail}", host.trim()));
        let urls: Vec<_> = hosts.split(',').map(of_host).collect::<Result<_, _>>().ok()?;
        let url = urls.first().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))?;
        let mut parameters = vec![("application_name".to_owned(), "outrider".to_owned())];
        let default = |(key, variable): (&str, &str)| {
            Some((key.to_owned(), std::env::var(variable).ok().filter(|it| !it.is_empty())?))
        };
        parameters.extend(DEFAULTS.into_iter().filter_map(default));
        let list = |part: fn(&Url) -> String| Vec::from_iter(urls.iter().map(part)).join(",");
        if urls.len() > 1 {
            let host = |url: &Url| {
                percent_decode_str(url.host_str().unwrap_or_default()).decode_utf8_lossy().into()
            };
            parameters.push(("host".to_owned(), list(host)));
            parameters
                .push(("port".to_owned(), list(|url| url.port().unwrap_or(5432).to_string())));
        }
        parameters.extend(url.query_pairs().into_owned());
        let name =
            list(|url| url[Position::BeforeHost..Position::AfterPort].to_owned()) + url.path();
        Some(Self { url: url.clone(), name, parameters })
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.parameters.push((key.to_owned(), value.to_owned()));
    }

    /// Removes a parameter and returns its value. An empty value counts as unset.
    fn take(&mut self, key: &str) -> Option<String> {
        let (_, value) = self.parameters.extract_if(.., |(name, _)| name == key).last()?;
        Some(value).filter(|value| !value.is_empty())
    }

    fn take_one_of(&mut self, key: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let choice = choices.iter().find(|choice| value.trim().eq_ignore_ascii_case(choice));
        choice.map(|choice| Some(*choice)).ok_or_else(|| {
            Problem::new(format!("the database parameter `{key}` cannot have this value"))
                .hint(format!("use one of: {}", choices.join(", ")))
        })
    }

    /// The database, and a warning for each parameter that does not do what it would in libpq.
    pub fn resolve(mut self, ca_bundle: Option<&Path>) -> Result<(Database, Vec<Problem>)> {
        for (key, values) in NO_OP_PARAMETERS {
            self.take_one_of(key, values)?;
        }
        let mut keys = self.parameters.iter().map(|(key, _)| key.as_str());
        if let Some(key) = keys.find(|key| !PARAMETERS.contains(key)) {
            return Err(Problem::new(format!("the database parameter `{key}` is not supported"))
                .hint(format!("join with `&` any of: {}", PARAMETERS.join(", "))));
        }
        let warnings = self.resolve_tls(ca_bundle)?;
        self.url.query_pairs_mut().clear().extend_pairs(self.parameters);
        Ok((Database::Postgres { url: self.url.as_str().into(), name: self.name }, warnings))
    }

    fn resolve_tls(&mut self, ca_bundle: Option<&Path>) -> Result<Vec<Problem>> {
        let mut warnings = Vec::new();
        let mut root = self.take("sslrootcert");
        let trusts_system = root.take_if(|root| root == "system").is_some();
        let default = if trusts_system { "verify-full" } else { "prefer" };
        let mut mode = self.take_one_of("sslmode", SSL_MODES)?.unwrap_or(default);
        if trusts_system && mode != "verify-full" {
            return Err(Problem::new(format!("sslmode={mode} is too weak for sslrootcert=system"))
                .hint("use sslmode=verify-full"));
        }
        if self.take_one_of("channel_binding", &["disable", "prefer", "require"])?
            == Some("require")
        {
            if mode == "disable" {
                return Err(Problem::new(
                    "channel_binding=require needs TLS, and sslmode is disable",
                )
                .hint("use sslmode=verify-full"));
            }
            // Like channel binding, `verify-full` keeps a third party from posing as the database.
            mode = "verify-full";
            warnings.push(
                Problem::new(
                    "channel_binding=require: this server cannot bind channels, so it verifies the \
                     database's certificate and name instead",
                )
                .hint("write sslmode=verify-full in its place"),
            );
        }
        if let Some(root) = &root {
            if mode == "require" {
                mode = "verify-ca";
            }
            if mode.starts_with("verify") {
                read_certificates(Path::new(root))
                    .explain("cannot use the database parameter `sslrootcert`")
                    .hint("point it at the PEM certificate of the database's CA")?;
            } else {
                let problem =
                    Problem::new(format!("sslrootcert has no effect with sslmode={mode}"));
                warnings.push(problem.hint("set sslmode=verify-full"));
            }
        }
        self.set("sslmode", mode);
        // The CA bundle is set for other connections too, so unlike `sslrootcert` it does not make
        // `require` verify the certificate.
        if let Some(root) = root.or(ca_bundle.map(|file| file.display().to_string())) {
            self.set("sslrootcert", &root);
        }
        Ok(warnings)
    }
}
