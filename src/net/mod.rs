//! Outbound HTTP: proxies, private CAs, retries and streamed transfers.

mod addresses;
mod body;
mod call;
mod client;
mod error;
mod tls;
mod transfer;

pub(crate) use addresses::is_public;
pub use body::{read_body, save_body};
#[cfg(feature = "server")]
pub(crate) use call::parse_retry_after;
#[cfg(feature = "server")]
pub(crate) use call::require_success;
pub use call::{Repeat, send, with_retries};
pub use client::Network;
pub use error::CallError;
pub(crate) use tls::{read_pem, tls_cause};
pub use transfer::{download, file_chunks, with_file_body, with_streamed_body};
