//! The record of one thing that was copied from another server.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Serialize, Deserialize)]
pub struct CopyRecord {
    /// Names the original.
    pub id: String,
    /// Only `outrider migrate` reads these.
    pub facts: Map<String, Value>,
}
