//! The control plane: with the stock CLIs and real agents, and at the level of the agent protocol.

pub mod harness;

mod access;
mod backup;
mod checks;
mod encryption;
mod faults;
mod full_disk;
mod jobs;
mod leases;
mod operating;
mod pools;
mod queueing;
mod replicas;
mod retention;
mod startup;
mod state;
mod tickets;
mod tls;
mod workflow;

/// The same files again, for which the harness uses PostgreSQL and S3.
#[path = "."]
#[allow(clippy::duplicate_mod)]
mod on_postgres {
    use super::harness;

    mod access;
    mod backup;
    mod encryption;
    mod faults;
    mod jobs;
    mod leases;
    mod pools;
    mod queueing;
    mod retention;
    mod state;
    mod tickets;
    mod workflow;
}
