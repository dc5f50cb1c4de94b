//! Network rules. Each test has a network of its own, and aims only at listeners that it starts there.

mod denials;
#[cfg(feature = "server")]
mod drivers;
#[cfg(feature = "server")]
mod levels;
mod programs;
mod world;
