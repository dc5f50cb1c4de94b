//! Reads and writes variables, sets and former secrets.

mod former_secrets;
mod sets;
mod variables;

pub use former_secrets::{SecretOwner, former_secrets, former_secrets_for, save_former_secrets};
pub use sets::{
    attached_projects, attached_workspaces, delete_variable_set, save_variable_set, set_attached,
    set_attached_to_project, sets_attached_to, sets_of_project, variable_set, variable_sets,
    variable_sets_of, workspaces_in,
};
pub use variables::{
    any_variable, delete_variable, save_variable, value_of, variable, variables_of,
};
