//! Signed messages to other services (`docs/webhooks.md`).

mod courier;
mod destination;
pub mod payload;
mod sender;

pub use courier::{CLAIM, deliver};
pub use destination::check_url;
pub use sender::{Sender, url_context};
