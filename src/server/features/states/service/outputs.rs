//! The root module's outputs, read from a stored state.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::read::{get_version, open_state};
use crate::logs::Sieve;
use crate::server::authz::{Action, Principal, may};
use crate::server::base::{Context, Failure, Result, StateVersionId};
use crate::server::features::variables;
use crate::server::model::{STATE_OPAQUE, Unreadable, Workspace, check_format};

#[derive(Serialize, Deserialize)]
pub struct Output {
    /// The value stays raw JSON, so that no number is rounded.
    pub value: Box<RawValue>,
    #[serde(rename = "type")]
    pub kind: serde_json::Value,
    #[serde(default)]
    pub sensitive: bool,
}

/// Returns the outputs as `principal` may see them. For one who may not read them all, an output
/// is also sensitive if it holds a sensitive variable's value. The engine knows that only of
/// variables that the configuration declares sensitive.
pub async fn outputs_for(
    context: &Context,
    principal: &Principal,
    workspace: &Workspace,
    version: &StateVersionId,
) -> Result<BTreeMap<String, Output>> {
    let mut outputs = read_outputs(context, version).await?;
    if may(principal, Action::ReadSensitiveOutputs, workspace) {
        return Ok(outputs);
    }
    let secrets =
        variables::service::past_and_present_secrets(&mut context.store.read(), &workspace.id)
            .await?;
    let sift = move || {
        let mut sieve = Sieve::default();
        secrets.iter().for_each(|secret| sieve.add(secret));
        for output in outputs.values_mut().filter(|output| !output.sensitive) {
            output.sensitive = sieve.catches(output.value.get());
        }
        outputs
    };
    tokio::task::spawn_blocking(sift).await.map_err(Failure::storage)
}

pub async fn read_outputs(
    context: &Context,
    version: &StateVersionId,
) -> Result<BTreeMap<String, Output>> {
    #[derive(Deserialize)]
    struct State {
        version: Option<u64>,
        encrypted_data: Option<IgnoredAny>,
        outputs: Option<BTreeMap<String, Output>>,
    }
    let read = |file| {
        let state: State = serde_json::from_reader(file)?;
        check_format(state.version, state.encrypted_data).map(|()| state.outputs)
    };
    match open_state(context, version).await?.parse(read).await? {
        Ok(outputs) => Ok(outputs.unwrap_or_default()),
        Err(Unreadable::Storage(failure)) => Err(failure),
        Err(cause) => Err(Failure {
            code: Some(STATE_OPAQUE),
            ..Failure::invalid(format!(
                "the server cannot read the outputs of {version}, since {cause}; get them with \
                 the `output` command of the engine that wrote it"
            ))
        }),
    }
}

/// A state file with the outputs of `id` and no resources, which serves `terraform_remote_state`.
pub async fn state_of_outputs(
    context: &Context,
    id: &StateVersionId,
) -> Result<impl Serialize + use<>> {
    #[derive(Serialize)]
    struct State {
        version: u8,
        serial: u64,
        lineage: Option<String>,
        outputs: BTreeMap<String, Output>,
        resources: [(); 0],
    }
    let (version, outputs) = (get_version(context, id).await?, read_outputs(context, id).await?);
    Ok(State {
        version: 4,
        serial: version.serial,
        lineage: version.lineage,
        outputs,
        resources: [],
    })
}
