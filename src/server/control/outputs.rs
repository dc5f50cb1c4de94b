//! The root module's outputs, read from a stored state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Control;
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
            outputs: Option<BTreeMap<String, Output>>,
        }
        match self.open_state(version).await?.parse(serde_json::from_reader::<_, State>).await? {
            Ok(state) => Ok(state.outputs.unwrap_or_default()),
            Err(error) if error.is_io() => Err(Failure::storage(error)),
            Err(error) => Err(Failure::invalid(format!(
                "the state's outputs are malformed at line {}; `terraform state pull` shows the file",
                error.line()
            ))),
        }
    }
}
