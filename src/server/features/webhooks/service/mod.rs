//! What the server does with webhooks. Handlers and other features call only this.

mod courier;
mod destination;
mod manage;
mod notify;
mod payload;
mod sender;

pub use courier::deliver;
pub use payload::{assessment_payload, run_payload};
pub use sender::{Sender, url_context};
