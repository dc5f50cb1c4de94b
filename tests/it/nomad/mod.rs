//! Dispatching: the shipped jobs on real Nomad, local agents, the scripts, and the fault test.
#![cfg(feature = "server")]

mod end_to_end;
mod faults;
pub mod harness;
mod identity;
mod local_agents;
mod mistakes;
mod outages;
mod reasons;
mod scripts;
mod standalone;
