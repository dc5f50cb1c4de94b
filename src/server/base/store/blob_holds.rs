//! Keeps every replica from deleting blobs, while a copy of the database still refers to them.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::query;

use super::handle::Store;
use crate::protocol::random_id;
use crate::server::base::failure::Result;

/// The hold of a server that dies ends after this long.
const LONGEST_HOLD: Duration = Duration::from_secs(24 * 60 * 60);

/// Dropping it ends the hold. What it has kept goes with the next sweep.
pub struct BlobHold {
    store: Store,
    id: String,
}

impl Store {
    pub async fn hold_blobs(&self) -> Result<BlobHold> {
        let hold = BlobHold { store: self.clone(), id: random_id("hold") };
        let insert = query("INSERT INTO blob_holds (id, ends_at) VALUES ($1, $2)");
        let ends_at = (Timestamp::now() + LONGEST_HOLD).as_millisecond();
        self.write_one(insert.bind(hold.id.clone()).bind(ends_at)).await.map(|_| hold)
    }

    /// Ask after the commit that let a blob go. A hold that begins later sees that commit.
    pub(super) async fn are_blobs_held(&self) -> Result<bool> {
        let select = query("SELECT ends_at FROM blob_holds WHERE ends_at > $1 LIMIT 1");
        Ok(self.read().number(select.bind(Timestamp::now().as_millisecond())).await?.is_some())
    }
}

impl Drop for BlobHold {
    fn drop(&mut self) {
        let delete = query("DELETE FROM blob_holds WHERE id = $1 OR ends_at < $2");
        let delete = delete.bind(self.id.clone()).bind(Timestamp::now().as_millisecond());
        let store = self.store.clone();
        tokio::spawn(async move { store.write_one(delete).await.map(drop) });
    }
}
