//! The keys of a site file, and what each takes.

use crate::dispatch::image_name;
use crate::problem::{Problem, Result};
use crate::server::SECRETS;

const MAX_VALUE_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Name,
    Number,
    Port,
    Switch,
    Duration,
    Driver,
    Host,
    Parameters,
    Image,
    AbsolutePath,
}

/// A `*` stands for a pool's name, or for an environment variable's.
const KEYS: &[(&str, Kind)] = &[
    ("hostname", Kind::Host),
    ("driver", Kind::Driver),
    ("image", Kind::Image),
    ("binary", Kind::AbsolutePath),
    ("registry_username", Kind::Text),
    ("tls.certificate", Kind::Text),
    ("tls.key", Kind::Text),
    ("tls.ca", Kind::Text),
    ("database.host", Kind::Text),
    ("database.name", Kind::Text),
    ("database.user", Kind::Text),
    ("database.parameters", Kind::Parameters),
    ("bucket.name", Kind::Text),
    ("bucket.region", Kind::Text),
    ("bucket.endpoint", Kind::Text),
    ("bucket.instance_profile", Kind::Switch),
    ("server.replicas", Kind::Number),
    ("server.node_pool", Kind::Name),
    ("server.cpu", Kind::Number),
    ("server.memory", Kind::Number),
    ("server.node", Kind::Text),
    ("server.port", Kind::Port),
    ("server.data_dir", Kind::AbsolutePath),
    ("server.host_volume", Kind::Name),
    ("server.settings.*", Kind::Text),
    ("proxy.image", Kind::Image),
    ("proxy.binary", Kind::AbsolutePath),
    ("pool.*.namespace", Kind::Name),
    ("pool.*.node_pool", Kind::Name),
    ("pool.*.max_agents", Kind::Number),
    ("pool.*.cpu", Kind::Number),
    ("pool.*.memory", Kind::Number),
    ("pool.*.kill_timeout", Kind::Duration),
    ("pool.*.network_mode", Kind::Text),
    ("pool.*.data_dir", Kind::AbsolutePath),
    ("pool.*.host_volume", Kind::Name),
    ("pool.*.settings.*", Kind::Text),
];

/// Whether `text` is safe as a name in a URL, a policy and a key.
pub fn is_name(text: &str) -> bool {
    (1..=90).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

pub fn fits(pattern: &str, key: &str) -> bool {
    let (wanted, parts) = (pattern.split('.'), key.split('.'));
    wanted.clone().count() == parts.clone().count()
        && wanted
            .zip(parts)
            .all(|(wanted, part)| wanted == part || (wanted == "*" && is_name(part)))
}

pub fn kind_of(key: &str) -> Result<Kind> {
    let last = key.rsplit('.').next().unwrap_or(key);
    let words = last.to_lowercase();
    let looks_secret = ["password", "secret", "token"].iter().any(|word| words.contains(word))
        && !words.ends_with("_file")
        && last != "OUTRIDER_RESET_ADMIN_TOKEN";
    if SECRETS.contains(&last) || looks_secret {
        return Err(Problem::new(format!("`{key}` is a secret, and a site's values hold none"))
            .hint(
                "give a server's to `outrider site secret` or in the environment of `outrider install`, and a run's to `outrider variable set --sensitive`",
            ));
    }
    let found = KEYS.iter().find(|(pattern, _)| fits(pattern, key)).map(|(_, kind)| *kind);
    found.ok_or_else(|| {
        let block = key.split_once('.').map(|(block, _)| format!("{block}."));
        let mut known: Vec<_> = KEYS.iter().map(|(pattern, _)| *pattern).collect();
        if let Some(block) = block.filter(|block| known.iter().any(|it| it.starts_with(block))) {
            known.retain(|it| it.starts_with(&block));
        }
        Problem::new(format!("a site has no `{}`", key.escape_debug()))
            .hint(format!("use one of {}", known.join(", ")))
    })
}

impl Kind {
    pub fn is_quoted(self) -> bool {
        !matches!(self, Self::Number | Self::Port | Self::Switch)
    }

    /// The error says what a value of this kind is like.
    pub fn check(self, value: &str) -> Result<(), &'static str> {
        // Nomad would expand `${` in a job, and could so put its own token there.
        if value.is_empty()
            || value.len() > MAX_VALUE_BYTES
            || value.contains("${")
            || value.contains('\0')
        {
            return Err("a text of 1 to 4,096 bytes, without `${`");
        }
        let is_host = || {
            let (host, port) = value.split_once(':').unwrap_or((value, "443"));
            host.split('.').all(is_name) && port.parse::<u16>().is_ok_and(|port| port > 0)
        };
        let (is_right, wanted) = match self {
            Self::Text => (true, ""),
            Self::Name => (is_name(value), "a name of letters, digits, `-` and `_`"),
            Self::Number => (
                value.parse::<u32>().is_ok_and(|it| it > 0 && it.to_string() == value),
                "a whole number above 0; memory is in MB, and cpu in MHz",
            ),
            Self::Port => (
                value.parse::<u16>().is_ok_and(|it| it > 0 && it.to_string() == value),
                "a port from 1 to 65535",
            ),
            Self::Switch => (value.parse::<bool>().is_ok(), "true or false"),
            Self::Duration => {
                (humantime::parse_duration(value).is_ok(), "a duration such as 30s or 5m")
            }
            Self::Driver => {
                (["raw_exec", "exec", "docker"].contains(&value), "raw_exec, exec or docker")
            }
            Self::Parameters => (
                !value.to_lowercase().contains("password="),
                "parameters without the password, which belongs in TFE_DATABASE_PASSWORD",
            ),
            Self::Host => (is_host(), "HOST or HOST:PORT, without https://"),
            Self::Image => (
                image_name(value).is_ok_and(|it| it == value),
                "REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST",
            ),
            Self::AbsolutePath => (value.starts_with('/'), "an absolute path"),
        };
        is_right.then_some(()).ok_or(wanted)
    }
}
