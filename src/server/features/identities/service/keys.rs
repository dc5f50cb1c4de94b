//! The issuer's keys. Verifiers cache them, so each is published one rotation before it signs.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::rsa::{PrivateKey, PublicKey};
use crate::server::authz::{Action, Principal, Resource, authorize};
use crate::server::base::{AuditEntry, Context, Db, Failure, Result};

/// The name under which the ring is stored, encrypted.
const RING: &str = "identity keys";
const MAX_RETIRED_KEYS: usize = 20;
const LONGEST_WORKSPACE_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
/// The schedule is looked at this often, since the first job or a restore may bring other keys.
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);

#[derive(Serialize, Deserialize)]
struct Ring {
    next: PrivateKey,
    current: PrivateKey,
    rotated_at: Timestamp,
    /// The retired keys, newest first, each with the time by which all that it signed has expired.
    retired: Vec<(PublicKey, Timestamp)>,
}

/// A published key.
pub struct IdentityKey {
    pub public: PublicKey,
    /// `next`, `signing` or `retired`.
    pub status: &'static str,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub enum KeyChange {
    Rotate,
    /// Withdraws the retired keys.
    Trim,
}

impl Ring {
    async fn load(db: &mut Db) -> Result<Option<Self>> {
        let Some(stored) = db.key(RING).await? else { return Ok(None) };
        let mut ring: Self = serde_json::from_str(stored.expose()).map_err(Failure::storage)?;
        ring.retired.retain(|(_, until)| *until > Timestamp::now());
        Ok(Some(ring))
    }

    async fn save(&self, db: &mut Db) -> Result<()> {
        db.replace_key(RING, &json!(self).to_string().into()).await
    }

    fn rotate(&mut self, new: PrivateKey, longest_job: Duration) -> Result<()> {
        if self.retired.len() >= MAX_RETIRED_KEYS {
            return Err(Failure::conflict(format!(
                "{MAX_RETIRED_KEYS} retired keys are still published, which is the limit; trim them first"
            )));
        }
        let next = std::mem::replace(&mut self.next, new);
        let retired = std::mem::replace(&mut self.current, next);
        self.rotated_at = Timestamp::now();
        self.retired.insert(0, (retired.public, self.rotated_at + longest_job));
        Ok(())
    }
}

pub async fn signing_key(context: &Context) -> Result<PrivateKey> {
    Ok(key_ring(context).await?.current)
}

pub async fn identity_keys(context: &Context) -> Result<Vec<IdentityKey>> {
    let Ring { next, current, rotated_at, retired } = key_ring(context).await?;
    let key = |public, status, since, until| IdentityKey { public, status, since, until };
    let live = [
        key(current.public, "signing", Some(rotated_at), None),
        key(next.public, "next", None, None),
    ];
    let retired = retired.into_iter().map(|(old, until)| key(old, "retired", None, Some(until)));
    Ok(live.into_iter().chain(retired).collect())
}

pub async fn change_identity_keys(
    context: &Context,
    principal: &Principal,
    change: KeyChange,
) -> Result<()> {
    authorize(principal, Action::ManageIdentityKeys, Resource::Site)?;
    key_ring(context).await?;
    change_ring(context, principal, change, |_| true).await
}

/// Rotates the keys whenever the signing one has had its time, until it is dropped.
pub async fn rotate_on_schedule(context: &Context) {
    let Some(lifetime) = context.settings.retention.identity_key_lifetime.0 else {
        return std::future::pending().await;
    };
    loop {
        let left = rotate_if_due(context, lifetime).await.unwrap_or_else(|failure| {
            tracing::warn!("cannot rotate the identity keys now: {failure}");
            lifetime
        });
        tokio::time::sleep(left.min(LONGEST_PAUSE)).await;
    }
}

/// Returns how long it is until the next rotation. Of several replicas only the first rotates, since
/// the others then find that it is not due.
async fn rotate_if_due(context: &Context, lifetime: Duration) -> Result<Duration> {
    let left = |ring: &Ring| {
        let left = Timestamp::now().duration_until(ring.rotated_at + lifetime);
        Duration::try_from(left).unwrap_or_default()
    };
    let Some(ring) = Ring::load(&mut context.store.read()).await? else { return Ok(lifetime) };
    if left(&ring).is_zero() {
        let is_due = |ring: &Ring| left(ring).is_zero();
        change_ring(context, &Principal::Server, KeyChange::Rotate, is_due).await?;
    }
    Ok(left(&ring))
}

/// Makes the change if `is_wanted` says so of the ring as it is under the lock.
async fn change_ring(
    context: &Context,
    principal: &Principal,
    change: KeyChange,
    is_wanted: impl FnOnce(&Ring) -> bool,
) -> Result<()> {
    // Making a key is slow, so it is done outside the transaction.
    let (what, new) = match change {
        KeyChange::Rotate => ("identity-key.rotate", Some(PrivateKey::generate().await?)),
        KeyChange::Trim => ("identity-key.trim", None),
    };
    let (mut db, latest) = lock_ring(context).await?;
    let Some(mut ring) = latest.filter(is_wanted) else { return Ok(()) };
    let deadlines = &context.settings.deadlines;
    let longest_job =
        deadlines.job_timeout.max(LONGEST_WORKSPACE_TIMEOUT) + deadlines.timeout_grace;
    match new {
        Some(new) => ring.rotate(new, longest_job)?,
        None => ring.retired.clear(),
    }
    ring.save(&mut db).await?;
    db.audit(principal, AuditEntry::new(what, ring.current.public.id(), json!({}))).await?;
    db.commit().await
}

/// Returns the key ring. The first call makes it, so a server that mints no identity never waits
/// for keys.
async fn key_ring(context: &Context) -> Result<Ring> {
    static MAKING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    if let Some(ring) = Ring::load(&mut context.store.read()).await? {
        return Ok(ring);
    }
    let _alone = MAKING.lock().await;
    if let Some(ring) = Ring::load(&mut context.store.read()).await? {
        return Ok(ring);
    }
    let (next, current) = tokio::try_join!(PrivateKey::generate(), PrivateKey::generate())?;
    match lock_ring(context).await? {
        (_, Some(of_another_replica)) => Ok(of_another_replica),
        (mut db, None) => {
            let ring = Ring { next, current, rotated_at: Timestamp::now(), retired: Vec::new() };
            ring.save(&mut db).await?;
            db.commit().await.map(|()| ring)
        }
    }
}

async fn lock_ring(context: &Context) -> Result<(Db, Option<Ring>)> {
    let mut db = context.store.write().await?;
    db.exclusive(RING).await?;
    let ring = Ring::load(&mut db).await?;
    Ok((db, ring))
}
