//! A workspace's `terraform-version` as a stock CLI must see it.
//!
//! Before it writes state, a CLI compares that attribute with its own version. None knows
//! `from-file`, and with `backend "remote"` OpenTofu knows no constraint.

use axum::http::HeaderMap;

use crate::protocol::Pin;
use crate::server::features::workspaces::documents::UNPINNED;
use crate::server::http::header;

/// Replaces a pin that admits the CLI, but that the CLI may not understand, with `latest`, which
/// turns the comparison off.
pub fn adapt(shown: &mut String, headers: &HeaderMap) {
    let Some(own) = header(headers, "terraform-version") else { return };
    let passes = match Pin::parse(shown) {
        Some(Pin::FromFile) => true,
        Some(Pin::Range(range)) => own.parse().is_ok_and(|own| range.admits(&own)),
        Some(Pin::Exact(_)) | None => false,
    };
    if passes {
        *shown = UNPINNED.to_owned();
    }
}
