//! Manages webhooks, stores a message for them with each event, and delivers those messages.

mod chat;
mod courier;
mod destination;
mod manage;
mod notify;
mod payload;
mod sender;
mod source;

/// Other features name the trigger of what they announce.
pub use super::records::Trigger;
pub use courier::deliver;
pub use manage::{
    create_webhook, delete_webhook, get_webhook, list_webhooks, update_webhook, url_of,
    verify_webhook,
};
pub use notify::{WebhookObserver, notify};
pub use payload::assessment_payload;
pub use sender::Sender;
