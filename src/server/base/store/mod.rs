//! The database and the blobs. SQLite and PostgreSQL run the same queries. On PostgreSQL
//! transactions run side by side, so one that writes what it has read takes a lock first.

mod adoption;
mod blob_holds;
mod blobs;
mod cipher;
mod connection;
mod copies;
mod database;
mod db;
mod filter;
mod handle;
mod installation;
mod keys;
mod migrate;
mod objects;
mod orphan_blobs;
mod paging;
mod pg_notify;
mod primary;
mod sealed_objects;
mod storage;
mod tables;
mod timeouts;
mod transaction;

pub use blob_holds::BlobHold;
pub use blobs::{Download, NewBlob};
pub use copies::Origin;
pub use database::Database;
pub use db::{Db, from_body, from_column, to_body};
pub use filter::Filter;
pub use handle::Store;
pub use installation::Password;
pub use keys::Sealed;
pub use objects::{Bucket, Encryption, Objects};
pub use paging::{Listing, Page, like_literal, like_part, searchable};
pub use sealed_objects::is_object_name;
pub use storage::Storage;
