//! A typed client for the few Nomad calls that dispatching and installing need.

mod client;
mod error;
mod identity;
mod model;
mod specification;
mod transport;

pub use client::Nomad;
pub use error::{Error, Fault};
pub use identity::{AUDIENCE, allocation_of};
pub use model::*;
pub use specification::{Specification, Task};
pub use transport::{Endpoint, Tls};
