//! What the server does with variables. Handlers and other features call only this.

mod edit;
mod former_secrets;
mod precedence;
mod read;
mod sets;

pub use edit::{VariableChanges, delete_variable, save_variable};
pub use former_secrets::{former_values_for_job, past_and_present_secrets};
pub use precedence::{variables_for_job, variables_for_run};
pub use read::{
    get_set, get_variable, list_effective_variables, list_sets, list_variables, projects_of_set,
    readable_workspaces, sets_of_project, sets_of_workspace, value_of, workspace_of_variable,
    workspaces_of_set,
};
pub use sets::{
    VariableSetChanges, delete_variable_set, leave_project_sets, save_set_and_scope,
    save_variable_set,
};
