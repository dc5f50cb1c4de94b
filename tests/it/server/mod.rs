//! The control plane: with the stock CLIs and real agents, and at the level of the agent protocol.

pub mod harness;

mod access;
mod approvals;
mod backup;
mod bodies;
mod canary;
mod checks;
mod clients;
mod commands;
mod crowd;
mod dependencies;
mod documents;
mod doubtful_states;
mod drift;
mod empty_applies;
mod encryption;
mod failover;
mod faults;
mod full_disk;
mod git_hosts;
mod git_merges;
mod git_order;
mod git_pulls;
mod jobs;
mod journals;
mod layouts;
mod leases;
mod monitoring;
mod moving;
mod names;
mod operating;
mod pages;
mod panics;
mod patience;
mod policies;
mod policy_sets;
mod pools;
mod projects;
mod prompts;
mod queries;
mod queueing;
mod recovery;
mod recovery_faults;
mod recovery_journal;
mod registry;
mod registry_tags;
mod released_data;
mod released_interface;
mod renaming;
mod replicas;
mod rescued;
mod restore;
mod retention;
mod rights;
mod routes;
mod run_options;
mod run_triggers;
mod secrets;
mod shown_plans;
mod stale_plans;
mod startup;
mod state;
mod storage_settings;
mod teams;
mod tickets;
mod tls;
mod upkeep;
mod variables;
mod webhooks;
mod workflow;
mod workspaces;

/// The same files again, for which the harness uses PostgreSQL and S3.
#[path = "."]
#[allow(clippy::duplicate_mod)]
mod on_postgres {
    use super::harness;

    mod access;
    mod backup;
    mod crowd;
    mod documents;
    mod drift;
    mod encryption;
    mod faults;
    mod git_hosts {
        use super::harness;

        mod connections;
    }
    mod git_order;
    mod jobs;
    mod journals;
    mod leases;
    mod names;
    mod pages;
    mod policy_sets;
    mod pools;
    mod projects;
    mod queries;
    mod queueing;
    mod recovery;
    mod recovery_faults;
    mod registry;
    mod registry_tags;
    mod renaming;
    mod rescued;
    mod restore;
    mod retention;
    mod rights;
    mod run_triggers;
    mod secrets;
    mod stale_plans;
    mod state;
    mod teams;
    mod tickets;
    mod upkeep;
    mod variables;
    mod webhooks;
    mod workflow;
    mod workspaces;
}
