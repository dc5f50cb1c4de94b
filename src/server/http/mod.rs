//! What all routes share: the guard, extractors, JSON:API and the frame of a page.

mod body;
mod client;
mod connections;
mod document;
mod errors;
mod extract;
mod guard;
mod included;
mod includes;
pub mod jsonapi;
mod middleware;
pub mod page;
mod paging;
mod query;
mod query_values;
mod route;
mod signed;
mod target;
mod tolerated;
mod unread;
mod wrong_tokens;

pub use body::{Named, Params, bytes, chunks, read_json};
pub use client::{Client, bearer, header, is_go_client, stock_cli, structured_cli};
pub use connections::Connections;
pub use guard::Need;
pub use included::{FindRelated, Finder, Related};
pub use middleware::{finish_response, observe_request};
pub use query_values::{bad_query, items, order, parse_statuses};
pub use route::{Route, guarded, v2};
pub use signed::{Grant, signed_path};
pub use target::{Target, parse_id};
pub use tolerated::{NOTHING_TOLERATED, Tolerated};
pub use wrong_tokens::throttle;
