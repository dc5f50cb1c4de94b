//! State outputs, for `terraform output`.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::server::authz::{Action, Principal, note_disclosure};
use crate::server::base::{Context, Failure, Result, StateVersionId};
use crate::server::features::states::service::{self, Output};
use crate::server::http::jsonapi::Document;
use crate::server::http::{Client, Named, Need, Route, Target};
use crate::server::model::{STATE_OPAQUE, Workspace};

const OUTPUT: Target = Target::Id("output", |context, id| {
    Box::pin(async { Ok(service::get_version(context, &parse_output_id(id)?.0).await?.workspace) })
});

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/workspaces/{workspace}/current-state-version-outputs",
            Need::On(Action::ReadWorkspace, Target::WORKSPACE),
            list,
        ),
        Route::get(
            "/state-version-outputs/{output}",
            Need::On(Action::ReadSensitiveValues, OUTPUT),
            read,
        ),
    ]
}

#[derive(Serialize)]
struct Envelope<T> {
    data: T,
}

#[derive(Serialize)]
pub struct OutputResource {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub id: String,
    attributes: Attributes,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes {
    name: String,
    sensitive: bool,
    value: Option<Box<RawValue>>,
    #[serde(rename = "type")]
    json_type: &'static str,
    detailed_type: Option<Value>,
}

/// The CLI reads these values into 64-bit floats. Given no type, it downloads the state instead.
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

/// The id spells out the version and the name, so that nothing has to be stored for it.
fn resource(
    version: &StateVersionId,
    name: String,
    output: Output,
    reveal: bool,
) -> OutputResource {
    let is_exact = !cli_might_round(&output);
    OutputResource {
        kind: "state-version-outputs",
        id: format!("wsout-{version}-{}", hex::encode(&name)),
        attributes: Attributes {
            name,
            sensitive: output.sensitive,
            json_type: json_type(&output.value),
            value: (reveal || !output.sensitive).then_some(output.value),
            detailed_type: is_exact.then_some(output.kind),
        },
    }
}

pub fn parse_output_id(id: &str) -> Result<(StateVersionId, String)> {
    let parts = || {
        let (version, name) = id.strip_prefix("wsout-")?.rsplit_once('-')?;
        Some((version.parse().ok()?, String::from_utf8(hex::decode(name).ok()?).ok()?))
    };
    parts().ok_or_else(|| Failure::not_found("output"))
}

/// Without sensitive values.
pub async fn output_resources(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
    version: &StateVersionId,
) -> Result<Vec<OutputResource>> {
    let outputs = service::outputs_for(context, principal, workspace, version).await?.into_iter();
    Ok(outputs.map(|(name, output)| resource(version, name, output, false)).collect())
}

/// An output with no type, on which a CLI downloads the state, and decrypts or upgrades it itself.
fn cue_to_download(version: &StateVersionId) -> OutputResource {
    let attributes = Attributes {
        name: String::new(),
        sensitive: false,
        value: None,
        json_type: "null",
        detailed_type: None,
    };
    OutputResource { kind: "state-version-outputs", id: format!("wsout-{version}-"), attributes }
}

async fn list(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    client: Client,
) -> Result<Document<Envelope<Vec<OutputResource>>>> {
    let Some(version) = &workspace.current_state else {
        return Ok(Document(Envelope { data: Vec::new() }));
    };
    let data = match output_resources(&context, &principal, &workspace, version).await {
        Err(failure) if failure.code == Some(STATE_OPAQUE) && client.cli.is_some() => {
            vec![cue_to_download(version)]
        }
        found => found?,
    };
    Ok(Document(Envelope { data }))
}

async fn read(
    context: Context,
    principal: Principal,
    workspace: Workspace,
    Named(id): Named<String>,
) -> Result<Document<Envelope<OutputResource>>> {
    let (version, name) = parse_output_id(&id)?;
    let output = service::read_outputs(&context, &version).await?.remove(&name);
    let output = output.ok_or_else(|| Failure::not_found("output"))?;
    note_disclosure(&context, &principal, "state-version.read-output", &version, &workspace).await;
    Ok(Document(Envelope { data: resource(&version, name, output, true) }))
}
