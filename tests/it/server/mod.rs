//! The control plane: with the stock CLIs and real agents, and at the level of the agent protocol.

pub mod harness;

mod startup;
