//! The names that are the same on every server.

pub const HOSTNAME: &str = "outrider.internal";
pub const ORGANIZATION: &str = "default";
pub const SERVICES: [&str; 3] = ["tfe.v2", "tfe.v2.1", "state.v2"];
/// The only project. Trust policies that were written for Terraform Enterprise name it.
pub const PROJECT: &str = "Default Project";
pub const PROJECT_ID: &str = "prj-default";
