//! Makes data that was restored from a backup safe to serve.

pub mod service;
