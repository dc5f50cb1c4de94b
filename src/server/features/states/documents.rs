//! State versions and their outputs, as the API shows them.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::service::Output;
use crate::server::base::{Failure, Result, StateVersionId, UrlPurpose};
use crate::server::http::Client;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{StateStatus, StateVersion};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct VersionAttributes {
    status: StateStatus,
    created_at: Timestamp,
    created_by_name: String,
    serial: u64,
    lineage: Option<String>,
    md5: String,
    size: Option<u64>,
    set_aside_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    copied_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosted_state_download_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosted_state_upload_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosted_json_state_upload_url: Option<String>,
}

/// A state version without any signed URL.
pub fn version_resource(version: &StateVersion) -> Resource<VersionAttributes> {
    let attributes = VersionAttributes {
        status: version.status,
        created_at: version.created_at,
        created_by_name: version.created_by.name.clone(),
        serial: version.serial,
        lineage: version.lineage.clone(),
        md5: version.md5.clone(),
        size: version.size,
        set_aside_reason: version.set_aside_because.clone(),
        copied_from: version.copied_from.clone(),
        hosted_state_download_url: None,
        hosted_state_upload_url: None,
        hosted_json_state_upload_url: None,
    };
    Resource::new("state-versions", &version.id, attributes)
        .link("workspace", "workspaces", &version.workspace)
        .link_optional("run", "runs", version.run.as_ref())
}

/// A state version with the URL of its file, if the file has arrived.
pub fn downloadable(version: &StateVersion, client: &Client) -> Resource<VersionAttributes> {
    let mut resource = version_resource(version);
    if version.status != StateStatus::Pending {
        let url = client.signed_url(UrlPurpose::DownloadState, version.id.as_str());
        resource.attributes.hosted_state_download_url = Some(url);
    }
    resource
}

/// A state version with the URLs to which its creator sends the files.
pub fn uploadable(version: &StateVersion, client: &Client) -> Resource<VersionAttributes> {
    let url = |purpose| Some(client.signed_url(purpose, version.id.as_str()));
    let mut resource = version_resource(version);
    resource.attributes.hosted_state_upload_url = url(UrlPurpose::UploadState);
    resource.attributes.hosted_json_state_upload_url = url(UrlPurpose::UploadJsonState);
    resource
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct OutputAttributes {
    name: String,
    sensitive: bool,
    value: Option<Box<RawValue>>,
    #[serde(rename = "type")]
    json_type: &'static str,
    /// The engine's own type expression, as the state has it.
    detailed_type: Option<Value>,
}

/// A sensitive output has its value only if `reveal` is set.
pub fn output_resource(
    version: &StateVersionId,
    name: String,
    output: Output,
    reveal: bool,
) -> Resource<OutputAttributes> {
    let (id, is_exact) = (output_id(version, &name), !cli_might_round(&output));
    let attributes = OutputAttributes {
        name,
        sensitive: output.sensitive,
        json_type: json_type(&output.value),
        value: (reveal || !output.sensitive).then_some(output.value),
        detailed_type: is_exact.then_some(output.kind),
    };
    Resource::new("state-version-outputs", id, attributes)
}

/// A state's outputs, without the values of the sensitive ones.
pub fn output_resources(
    version: &StateVersionId,
    outputs: impl IntoIterator<Item = (String, Output)>,
) -> impl Iterator<Item = Resource<OutputAttributes>> {
    outputs.into_iter().map(|(name, output)| output_resource(version, name, output, false))
}

/// An output with no type, on which a CLI downloads the state, and decrypts or upgrades it itself.
pub fn cue_to_download(version: &StateVersionId) -> Resource<OutputAttributes> {
    let attributes = OutputAttributes {
        name: String::new(),
        sensitive: false,
        value: None,
        json_type: "null",
        detailed_type: None,
    };
    Resource::new("state-version-outputs", output_id(version, ""), attributes)
}

/// An output's id spells out its state version and its name, so that no id has to be stored.
fn output_id(version: &StateVersionId, name: &str) -> String {
    format!("wsout-{version}-{}", hex::encode(name))
}

pub fn parse_output_id(id: &str) -> Result<(StateVersionId, String)> {
    let parts = || {
        let (version, name) = id.strip_prefix("wsout-")?.rsplit_once('-')?;
        Some((version.parse().ok()?, String::from_utf8(hex::decode(name).ok()?).ok()?))
    };
    parts().ok_or_else(|| Failure::not_found("output"))
}

/// A CLI reads an output's numbers into 64-bit floats. If the output has no `detailed-type`, it
/// downloads the state instead, which is exact.
fn cli_might_round(output: &Output) -> bool {
    const EXACT_DIGITS: usize = 15;
    let mut numbers = output.value.get().split(|c: char| !c.is_ascii_digit() && c != '.');
    output.kind != "string" && numbers.any(|number| number.len() > EXACT_DIGITS)
}

fn json_type(value: &RawValue) -> &'static str {
    match value.get().bytes().next() {
        Some(b'"') => "string",
        Some(b'[') => "array",
        Some(b'{') => "object",
        Some(b't' | b'f') => "bool",
        Some(b'n') => "null",
        _ => "number",
    }
}
