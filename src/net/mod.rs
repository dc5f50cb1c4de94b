//! Outbound HTTP: proxies, private CAs, retries and streamed transfers.

mod call;
mod client;
mod tls;
mod transfer;

pub use call::{CallError, Repeat, send, with_retries};
pub use client::Network;
pub(crate) use tls::{read_pem, tls_cause};
pub use transfer::{
    download, file_chunks, read_body, save_body, with_file_body, with_streamed_body,
};
