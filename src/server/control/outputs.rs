//! The root module's outputs, read from a stored state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Control;
use super::state_format::{self, STATE_OPAQUE, Unreadable};
use crate::server::failure::{Failure, Result};
use crate::server::store::StateVersionId;

#[derive(Deserialize)]
pub struct Output {
    /// Raw, so that no number is rounded on its way through.
    pub value: Box<RawValue>,
    #[serde(rename = "type")]
    pub kind: serde_json::Value,
    #[serde(default)]
    pub sensitive: bool,
}

impl Control {
    pub async fn outputs(&self, version: &StateVersionId) -> Result<BTreeMap<String, Output>> {
        #[derive(Deserialize)]
        struct State {
            version: Option<u64>,
            encrypted_data: Option<IgnoredAny>,
            outputs: Option<BTreeMap<String, Output>>,
        }
        let read = |file| {
            let state: State = serde_json::from_reader(file)?;
            state_format::check(state.version, state.encrypted_data).map(|()| state.outputs)
        };
        match self.open_state(version).await?.parse(read).await? {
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
}
