//! State versions and their outputs, as the API shows them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::service::{Contents, Object, Output};
use crate::server::base::{Failure, Result, StateVersionId, UrlPurpose, fingerprint};
use crate::server::http::Client;
use crate::server::http::jsonapi::Resource;
use crate::server::model::{StateStatus, StateVersion, Workspace};

const ROOT_MODULE: &str = "root";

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
    /// Clients wait for this before they ask for outputs or resources, which are there with the file.
    resources_processed: bool,
    #[serde(flatten)]
    pub summary: Option<Summary>,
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
        resources_processed: version.status != StateStatus::Pending,
        summary: None,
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

/// A state version whose URL leads to a file with nothing but its outputs.
pub fn with_only_outputs(version: &StateVersion, client: &Client) -> Resource<VersionAttributes> {
    let url = client.signed_url(UrlPurpose::DownloadOutputs, version.id.as_str());
    let mut resource = version_resource(version);
    resource.attributes.hosted_state_download_url = Some(url);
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

/// What a version's file holds.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Summary {
    terraform_version: Option<String>,
    resources: Vec<Block>,
}

/// One `resource` block, with the number of its objects.
#[derive(Serialize)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    module: String,
    provider: String,
    count: u64,
}

impl From<Contents> for Summary {
    fn from(contents: Contents) -> Self {
        let mut counts = BTreeMap::new();
        for Object { module, kind, name, provider, .. } in contents.objects.into_values() {
            *counts.entry((module, kind, name, provider)).or_insert(0) += 1;
        }
        let blocks = counts.into_iter().map(|((module, kind, name, provider), count)| Block {
            kind,
            name,
            module: module.unwrap_or_else(|| ROOT_MODULE.to_owned()),
            provider,
            count,
        });
        Self { terraform_version: contents.engine_version, resources: blocks.collect() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ObjectAttributes {
    address: String,
    name: String,
    name_index: Option<String>,
    module: String,
    provider: String,
    provider_type: String,
}

/// One of a workspace's resources. Its id stays the same from one state to the next.
pub fn object_resource(
    workspace: &Workspace,
    (address, object): &(String, Object),
) -> Resource<ObjectAttributes> {
    let source = &object.provider;
    let attributes = ObjectAttributes {
        address: address.clone(),
        name: object.name.clone(),
        name_index: match &object.index_key {
            Value::Null => None,
            Value::String(key) => Some(key.clone()),
            number => Some(number.to_string()),
        },
        module: object.module.as_deref().unwrap_or(ROOT_MODULE).to_owned(),
        provider: source.split_once('/').map_or(source.as_str(), |(_host, rest)| rest).to_owned(),
        provider_type: object.kind.clone(),
    };
    let id = format!("wsr-{:.16}", fingerprint(&format!("{} {address}", workspace.id)));
    Resource::new("resources", id, attributes)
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
