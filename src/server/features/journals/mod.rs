//! The journals of applies, which agents append to and recovery reads.

pub mod service;
