//! Network settings that several commands share.

use std::path::PathBuf;

use super::settings::text;
use crate::net::Network;
use crate::protocol::Secret;

/// The proxies that the environment names.
pub fn network(ca_file: Option<PathBuf>) -> Network {
    Network {
        https_proxy: text("HTTPS_PROXY").map(Secret::from),
        http_proxy: text("HTTP_PROXY").map(Secret::from),
        no_proxy: text("NO_PROXY"),
        ca_file,
    }
}

/// Parses an HTTP or HTTPS URL. `${` is refused because Nomad would expand it in dispatch meta.
pub fn http_url(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_http = url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    if is_http && !text.contains("${") {
        Ok(text.trim_end_matches('/').to_owned())
    } else {
        Err("write it as http://HOST:PORT or https://HOST")
    }
}
