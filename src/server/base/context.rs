//! What every part of the server is given.

use super::failure::Result;
use super::settings::Settings;
use super::signing::Signer;
use super::store::Store;
use crate::dispatch::Fleets;
use crate::server::features::agents::service::{Callers, Lines};
use crate::server::features::logs::positions::Positions;
use crate::server::features::webhooks::service::Sender;

pub struct Control {
    pub store: Store,
    pub signer: Signer,
    pub sender: Sender,
    pub settings: Settings,
    pub fleets: Fleets,
    pub callers: Callers,
    pub lines: Lines,
    pub log_positions: Positions,
    pub redacting: tokio::sync::Mutex<()>,
}

impl Control {
    pub async fn new(store: Store, settings: Settings, fleets: Fleets) -> Result<Self> {
        let mut db = store.write().await?;
        let signer = Signer::new(&db.grant_key().await?);
        db.commit().await?;
        let sender = Sender::new(settings.network.clone());
        let (callers, lines, log_positions, redacting) = Default::default();
        Ok(Self {
            store,
            signer,
            sender,
            settings,
            fleets,
            callers,
            lines,
            log_positions,
            redacting,
        })
    }
}
