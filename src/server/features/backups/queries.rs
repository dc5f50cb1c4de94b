//! What stands in the way of a restore.

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, query};

/// Finds an apply that is under way, whose state would have no run to go to.
pub fn running_apply() -> Query<'static, Any, AnyArguments> {
    query("SELECT id FROM runs WHERE status = 'applying' LIMIT 1")
}
