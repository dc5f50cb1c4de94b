//! Stores the organization's name.

use sqlx::query;

use crate::server::base::{Db, Result};

pub async fn save_name(db: &mut Db, name: &str) -> Result<()> {
    db.execute(query("UPDATE organizations SET given_name = $1").bind(name)).await
}
