//! The SQL of the tables that begin with `git_`.

pub mod accounts;
pub mod chores;
pub mod connections;
pub mod messages;
pub mod repositories;
