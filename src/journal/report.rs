//! What a replay tells the person who recovers an apply. It holds no attribute except ids.

use serde::{Deserialize, Serialize};

/// What one call to a provider does. A replacement is two of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

/// A result that the replay has put into the state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placed {
    pub address: String,
    pub operation: Operation,
    /// The object's id, unless it has none or that is secret.
    pub id: Option<String>,
    /// Whether the next plan replaces the object, because its creation or a provisioner did not end
    /// well.
    pub tainted: bool,
}

/// Work that may have changed an object, and of which the state knows nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Unplaced {
    pub resource_type: String,
    pub operation: Operation,
    /// False if the work began, and nothing says that it ended.
    pub finished: bool,
    /// The addresses that the object may have. With exactly one and an id, it can be imported.
    pub addresses: Vec<String>,
    /// The object's id, unless it is unknown or secret.
    pub id: Option<String>,
}
