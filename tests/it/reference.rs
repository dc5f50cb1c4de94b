//! The manual agrees with the program: its generated pages are current, and its links resolve.

#[cfg(feature = "server")]
mod cli;
#[cfg(feature = "server")]
mod generated;
mod links;
#[cfg(feature = "server")]
mod routes;
