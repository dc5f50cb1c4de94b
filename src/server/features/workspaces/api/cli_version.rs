//! A workspace's `terraform-version` as a stock CLI must see it.
//!
//! Before it writes state, a CLI compares that attribute with its own version. None knows
//! `from-file`, and with `backend "remote"` OpenTofu knows no constraint.

use axum::http::HeaderMap;
use serde_json::Value;

use crate::protocol::Pin;
use crate::server::http::header;

/// Shows `latest`, which turns the comparison off, wherever it should pass and could not.
pub fn adapt(mut workspace: Value, headers: &HeaderMap) -> Value {
    let Some(own) = header(headers, "terraform-version") else { return workspace };
    let shown = &mut workspace["attributes"]["terraform-version"];
    let passes = match shown.as_str().and_then(Pin::parse) {
        Some(Pin::FromFile) => true,
        Some(Pin::Range(range)) => own.parse().is_ok_and(|own| range.admits(&own)),
        Some(Pin::Exact(_)) | None => false,
    };
    if passes {
        *shown = "latest".into();
    }
    workspace
}
