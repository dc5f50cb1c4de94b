//! Follows repositories, queues their runs, and reports those back.

mod affected;
mod branches;
mod consent;
mod look;
mod merges;
mod mirror;
mod observer;
mod pulls;
mod reconcile;
mod report;
mod reporter;
mod review;
mod standing;
mod tags;

pub use branches::distrust_cursors;
pub use consent::{PullPlan, allow_commit, plans_of_commit};
pub use mirror::Mirrors;
pub use observer::GitObserver;
pub use reconcile::follow_repositories;
pub use reporter::report_news;
