//! What the server does with variables. Handlers and other features call only this.

mod edit;
mod former_secrets;
mod precedence;
mod sets;

pub use former_secrets::{for_job, past_and_present};
pub use precedence::{effective_variables, variables_for_job, variables_for_run};
pub use sets::VariableSetChanges;
