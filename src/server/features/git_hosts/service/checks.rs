//! Checks of what people write of connections and repositories.

use url::Url;

use crate::protocol::Secret;
use crate::server::base::{Failure, Result};
use crate::server::model::GitSettings;

const MAX_NAME_BYTES: usize = 255;
const MAX_URL_BYTES: usize = 2048;
const MAX_TOKEN_BYTES: usize = 4096;
const MAX_PATTERNS: usize = 100;

/// Returns the URL without a slash at its end.
pub fn base_url(what: &str, text: &str) -> Result<String> {
    let is_fit = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && url.as_str().len() <= MAX_URL_BYTES
            && url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
    };
    let url = Url::parse(text.trim()).ok().filter(is_fit).ok_or_else(|| {
        Failure::invalid(format!(
            "`{what}` is an http or https URL, such as https://git.example.com, with no user, \
             password or query"
        ))
    })?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// Returns the token without the spaces and empty lines around it.
pub fn token(given: &Secret) -> Result<Secret> {
    let text = given.expose().trim();
    if (1..=MAX_TOKEN_BYTES).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_graphic()) {
        return Ok(text.into());
    }
    Err(Failure::invalid(format!(
        "a token is one word of at most {MAX_TOKEN_BYTES} ASCII characters"
    )))
}

pub fn check_patterns(what: &str, patterns: &[String]) -> Result<()> {
    let fits = |text: &String| {
        (1..=MAX_NAME_BYTES).contains(&text.len())
            && !text.contains(char::is_control)
            && !text.split('/').any(|part| part == "..")
    };
    if patterns.len() <= MAX_PATTERNS && patterns.iter().all(fits) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "`{what}` has at most {MAX_PATTERNS} entries, each of 1 to {MAX_NAME_BYTES} bytes and \
         without `..`"
    )))
}

/// An identifier becomes part of URLs, so it has nothing that could lead elsewhere.
pub fn check_identifier(identifier: &str) -> Result<()> {
    let is_segment = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+".contains(&byte))
    };
    if identifier.len() <= MAX_NAME_BYTES && identifier.split('/').all(is_segment) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "a repository is named by its path on the host, such as acme/infra, in at most \
         {MAX_NAME_BYTES} ASCII letters, digits and `-_.~+/`"
    )))
}

/// These are Git's own rules for the name of a branch.
fn is_branch(name: &str) -> bool {
    let is_segment =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.len() <= MAX_NAME_BYTES
        && name.split('/').all(is_segment)
        && !(name.starts_with('-') || name.ends_with('.') || matches!(name, "@" | "HEAD"))
        && !(name.contains("..") || name.contains("@{"))
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
}

pub fn check_settings(settings: &GitSettings) -> Result<()> {
    check_patterns("trigger-patterns", &settings.trigger_patterns)?;
    check_patterns("trigger-prefixes", &settings.trigger_prefixes)?;
    settings.triggers().map_err(|cause| {
        Failure::invalid(format!("`trigger-patterns` are globs such as modules/**/*.tf; {cause}"))
    })?;
    let Some(link) = &settings.repository else { return Ok(()) };
    if link.branch.as_deref().is_some_and(|name| !is_branch(name) || name.starts_with("refs/")) {
        return Err(Failure::invalid(
            "`branch` is the name of one branch, such as main, and no pattern or full ref",
        ));
    }
    check_identifier(&link.identifier)
}
