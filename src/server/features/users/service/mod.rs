//! What the server does with users. Handlers and other features call only this.

mod admin_bootstrap;
mod cli_config;
mod manage;
mod tokens;

pub use admin_bootstrap::WayIn;
pub use cli_config::ensure;
pub use manage::UserChanges;
pub use tokens::NewToken;
