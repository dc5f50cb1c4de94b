//! Fills the columns that lists are filtered by, in rows that an earlier release has written.

mod queries;
pub mod service;
