//! Dispatching: the shipped jobs on real Nomad, local agents, the scripts, and the fault test.
#![cfg(feature = "server")]

mod checks;
mod containers;
mod end_to_end;
mod faults;
pub mod harness;
mod identity;
mod image;
mod install;
mod installed;
mod local_agents;
mod mistakes;
mod outages;
mod pack;
mod pools;
mod production;
mod reasons;
mod release;
mod scripts;
mod standalone;
mod systemd;
