//! `outrider migrate`: moves an organization here from another server with the v2 API, or one state
//! from a file or a backend. It is a client of both sides. `copy.rs` has the order of its steps.

mod adopt;
mod arrival;
mod backend_settings;
mod backends;
mod blocks;
mod copy;
mod cut_over;
mod files;
mod ledger;
mod modules;
mod neighbours;
mod notifications;
mod organization;
mod pass;
mod policies;
mod prove;
mod report;
mod scope;
mod secrets;
mod source;
mod states;
mod tags;
mod teams;
mod thing;
mod trusts;
mod variable_sets;
mod variables;
mod workspaces;

pub(crate) use adopt::Adoption;
pub(crate) use arrival::release;
pub(crate) use blocks::{Address, find_edits};
pub(crate) use pass::Migration;
pub(crate) use prove::prove;
pub(crate) use report::Report;
pub(crate) use secrets::Secrets;
pub(crate) use source::Source;
