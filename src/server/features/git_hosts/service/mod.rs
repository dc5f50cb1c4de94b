//! Manages connections, keeps their repositories under watch, and sends statuses and comments.

mod accounts;
mod checks;
mod comment;
mod connections;
mod courier;
mod hints;
mod hosts;
mod looks;
mod outbox;
mod repositories;
mod turns;
mod webhooks;

pub use super::records::Repository;
pub use accounts::{Claim, link_account, linked_accounts, linked_users, unlink_account};
pub use comment::{Counts, Note, Report, ReportRow};
pub use connections::{
    ConnectionChanges, NewConnection, connect, disconnect, get_connection, list_connections,
    update_connection,
};
pub use courier::send_messages;
pub use hints::{WebhookCheck, take_hint};
pub use hosts::{Clients, Host, PullRequest, Remote, StatusState, host_of};
pub use looks::look_forever;
pub use outbox::{Status, queue_comment, queue_status};
pub use repositories::{
    Standing, examine_link, follow_link, follow_settings, repositories_of, repository, standing_of,
    want_look,
};
