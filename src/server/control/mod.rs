//! What the control plane does, apart from HTTP. All that it knows is in the store.

mod agents;
mod change;
mod deadlines;
mod lease;
mod locks;
mod logs;
mod outputs;
mod queue;
mod runs;
mod states;
mod strays;
mod waiting;

use std::sync::Arc;

pub use agents::Credentials;
pub use outputs::Output;
pub use runs::NewRun;
pub use states::Announcement;

use super::failure::Result;
use super::settings::Settings;
use super::signing::Signer;
use super::store::Store;
use crate::dispatch::Fleet;

pub struct Control {
    pub store: Store,
    pub signer: Signer,
    pub settings: Settings,
    pub fleet: Arc<dyn Fleet>,
}

impl Control {
    pub async fn new(store: Store, settings: Settings, fleet: Arc<dyn Fleet>) -> Result<Self> {
        let mut db = store.write().await?;
        let signer = Signer::new(&db.grant_key().await?);
        db.commit().await?;
        Ok(Self { store, signer, settings, fleet })
    }
}
