//! What the control plane does, apart from HTTP. All that it knows is in the store. What a person can
//! ask for takes a `Caller`, checks its rights and writes the audit trail, whoever calls it.

mod agents;
mod caller;
mod change;
mod cli_logs;
mod configurations;
mod deadlines;
mod deletion;
mod describe;
mod destroy_guard;
mod dispatching;
mod drift;
mod engines;
mod exports;
mod former_secrets;
mod history;
mod identity;
mod lease;
mod locks;
mod logs;
mod outputs;
mod pickup;
mod pools;
mod precedence;
mod prompts;
mod queue;
mod redaction;
mod restore;
mod retention;
mod rollback;
mod run_actions;
mod runs;
mod schedule;
mod ssh_keys;
mod state_format;
mod states;
mod strays;
mod text;
mod tokens;
mod users;
mod variable_sets;
mod variables;
mod waiting;
mod webhooks;
mod workspaces;

pub use agents::Credentials;
pub use caller::Caller;
pub use change::STALE;
pub use configurations::NewConfiguration;
pub use drift::checkable;
pub(crate) use identity::PROJECT;
pub use identity::{CLAIMS, IdentityKey, KeyChange};
pub use outputs::Output;
pub use precedence::effective_variables;
pub use run_actions::RunAction;
pub use runs::NewRun;
pub use schedule::next_check;
pub(crate) use state_format::STATE_OPAQUE;
pub use states::Announcement;
pub use text::name_taken;
pub use tokens::NewToken;
pub use users::UserChanges;
pub use variable_sets::VariableSetChanges;

use super::cli_log::Positions;
use super::failure::Result;
use super::settings::Settings;
use super::signing::Signer;
use super::store::Store;
use super::webhooks::Sender;
use crate::dispatch::Fleets;

pub struct Control {
    pub store: Store,
    pub signer: Signer,
    pub sender: Sender,
    pub settings: Settings,
    pub fleets: Fleets,
    lines: pickup::Lines,
    log_positions: Positions,
    redacting: tokio::sync::Mutex<()>,
}

impl Control {
    pub async fn new(store: Store, settings: Settings, fleets: Fleets) -> Result<Self> {
        let mut db = store.write().await?;
        let signer = Signer::new(&db.grant_key().await?);
        db.commit().await?;
        let sender = Sender::new(settings.network.clone());
        let (lines, log_positions, redacting) = Default::default();
        Ok(Self { store, signer, sender, settings, fleets, lines, log_positions, redacting })
    }
}
