//! What the server does with pools. Handlers and other features call only this.

mod dispatching;
mod fleet;
mod manage;
mod queue;

pub use dispatching::run_dispatchers;
pub use fleet::{fleet_of, has_room_in, stop_lost_child};
pub use manage::{
    check_pool_and_image, create_pool, delete_pool, find_pool, get_pool, hold_pool, list_pools,
    open_jobs, pool_for_new, readable_assignments, readable_users, readable_workspace_named,
    require_open_pool, update_pool,
};
pub use queue::as_open;
