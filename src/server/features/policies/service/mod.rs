//! What the server does with policies. Handlers and other features call only this.

mod checks;
mod sets;
mod versions;

pub use checks::{
    assign_policies, findings, get_checked_run, override_failure, policies_for_job, take_verdict,
};
pub use sets::{
    SetChanges, delete_set, get_set, list_sets, places_of, save_set, sets_of_workspace,
};
pub use versions::{create_version, get_version, list_versions, upload_version};
