//! Deletes what has been kept long enough.

mod queries;
pub mod service;
