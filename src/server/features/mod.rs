//! One folder for each thing that the server does. In each, `api` and `pages` call `service`, and
//! `service` calls `queries`. Features use each other only through `service`.

pub mod agents;
pub mod approvals;
pub mod arrivals;
pub mod audit;
pub mod backups;
pub mod configurations;
pub mod dependencies;
pub mod drift;
pub mod git;
pub mod git_hosts;
pub mod health;
pub mod identities;
pub mod journals;
pub mod logs;
pub mod network;
pub mod organizations;
pub mod plans;
pub mod policies;
pub mod pools;
pub mod projects;
pub mod recovery;
pub mod registry;
pub mod reindex;
pub mod restore;
pub mod retention;
pub mod runs;
pub mod ssh_keys;
pub mod sso;
pub mod states;
pub mod teams;
pub mod users;
pub mod variables;
pub mod webhooks;
pub mod workspaces;
