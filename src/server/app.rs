//! Wires the features together: their routes, background tasks, observers and shared parts.

mod ports;
mod related;
mod routes;

use std::path::PathBuf;
use std::sync::Arc;

use axum::http::Extensions;
use related::find_related;

use super::base::{Context, Encryption, GitLimits, Settings, Signer, Storage, Tasks};
use super::change::Observers;
use super::features::agents::service::{JobMatcher, LastCalls};
use super::features::dependencies::service::DependencyObserver;
use super::features::drift::service::DriftObserver;
use super::features::git::service::{GitObserver, Mirrors};
use super::features::git_hosts::service::Clients;
use super::features::logs::service::Positions;
use super::features::plans::service::Redacting;
use super::features::registry::service::UseObserver;
use super::features::sso::service::Issuers;
use super::features::webhooks::service::{Sender, WebhookObserver};
use super::features::{
    agents, dependencies, drift, git, git_hosts, identities, pools, reindex, retention, states,
    webhooks,
};
use super::http::FindRelated;
use crate::dispatch::Fleets;
use crate::problem::Result;

pub use ports::Ports;

/// Opens the store, and builds the context that every request and task shares.
pub async fn open_context(
    storage: Storage,
    encryption: Option<&Encryption>,
    settings: Settings,
    git: GitLimits,
    fleets: Fleets,
    scratch: PathBuf,
) -> Result<Context> {
    let tasks = Tasks::default();
    let store = storage.open(encryption, &tasks).await?;
    reindex::service::reindex(&store).await?;
    let mut db = store.write().await?;
    let signer = Arc::new(Signer::new(&db.grant_key().await?));
    db.commit().await?;
    let parts = Arc::new(parts(&settings, git));
    Ok(Context {
        store,
        signer,
        settings: settings.into(),
        fleets: fleets.into(),
        tasks,
        scratch,
        parts,
    })
}

/// Makes the shared values that [`Context::part`] gives out.
fn parts(settings: &Settings, git: GitLimits) -> Extensions {
    let mut parts = Extensions::new();
    parts.insert(Arc::new(Observers(vec![
        Box::new(DriftObserver),
        Box::new(DependencyObserver),
        Box::new(UseObserver),
        Box::new(GitObserver),
        Box::new(WebhookObserver),
    ])));
    parts.insert(Arc::new(FindRelated(|finder, kind, id, name| {
        Box::pin(find_related(finder, kind, id, name))
    })));
    parts.insert(Arc::new(Clients::new(settings.network.clone())));
    parts.insert(Arc::new(Issuers::new(settings.network.clone())));
    parts.insert(Arc::new(JobMatcher::default()));
    parts.insert(Arc::new(LastCalls::default()));
    parts.insert(Arc::new(Mirrors::new(git)));
    parts.insert(Arc::new(Positions::default()));
    parts.insert(Arc::new(Redacting::default()));
    parts.insert(Arc::new(Sender::new(settings.network.clone())));
    parts
}

/// Runs the background tasks until it is dropped. The health check shows each by its name.
pub async fn run_tasks(context: &Context) {
    let tasks = &context.tasks;
    tokio::join!(
        tasks.keep_running("pools", || pools::service::run_dispatchers(context)),
        tasks.keep_running("deadlines", || agents::service::enforce_deadlines_forever(context)),
        tasks.keep_running("last calls", || agents::service::keep_storing_calls(context)),
        tasks.keep_running("retention", || retention::service::delete_old_data(context)),
        tasks.keep_running("dependencies", || dependencies::service::keep_order(context)),
        tasks.keep_running("identity keys", || identities::service::rotate_on_schedule(context)),
        tasks.keep_running("drift checks", || drift::service::schedule_checks(context)),
        tasks.keep_running("resource counts", || states::service::count_earlier_states(context)),
        tasks.keep_running("webhooks", || webhooks::service::deliver(context)),
        tasks.keep_running("git repositories", || git::service::follow_repositories(context)),
        tasks.keep_running("git reports", || git::service::report_news(context)),
        tasks.keep_running("git messages", || git_hosts::service::send_messages(context)),
        tasks.keep_running("reindex", || reindex::service::keep_reindexing(&context.store)),
    );
}
