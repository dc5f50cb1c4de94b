//! Webhooks, and what has yet to be delivered to them.

use jiff::Timestamp;
use sqlx::{Row, query};

use super::records::{Delivery, DeliveryId, Source, Webhook, WebhookId};
use crate::server::base::{Db, Failure, Result, Topic, from_body, to_body};
use crate::server::model::Workspace;

pub async fn webhook(db: &mut Db, id: &WebhookId) -> Result<Webhook> {
    let select = query("SELECT body FROM webhooks WHERE id = $1").bind(id.as_str());
    db.first(select).await?.ok_or_else(|| Failure::not_found("notification configuration"))
}

/// Returns the webhooks of exactly this source, sorted by name.
pub async fn webhooks_of(db: &mut Db, source: &Source) -> Result<Vec<Webhook>> {
    let select = match (&source.workspace, &source.project) {
        (Some(id), _) => {
            query("SELECT body FROM webhooks WHERE workspace_id = $1").bind(id.as_str())
        }
        (None, Some(id)) => {
            query("SELECT body FROM webhooks WHERE project_id = $1").bind(id.as_str())
        }
        (None, None) => {
            query("SELECT body FROM webhooks WHERE workspace_id IS NULL AND project_id IS NULL")
        }
    };
    let mut webhooks: Vec<Webhook> = db.all(select).await?;
    webhooks.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(webhooks)
}

/// Returns the webhooks of the workspace, of its project and of the site.
pub async fn webhooks_over(db: &mut Db, workspace: &Workspace) -> Result<Vec<Webhook>> {
    let select = query(
        "SELECT body FROM webhooks WHERE workspace_id = $1
         OR (workspace_id IS NULL AND (project_id IS NULL OR project_id = $2))",
    );
    db.all(select.bind(workspace.id.as_str()).bind(workspace.project.as_str())).await
}

/// Makes the other writers of projects' and the site's webhooks wait. Take any workspace's lock first.
pub async fn lock_shared_webhooks(db: &mut Db) -> Result<()> {
    db.exclusive("shared webhooks").await
}

pub async fn save_webhook(db: &mut Db, webhook: &Webhook) -> Result<()> {
    let upsert = query(
        "INSERT INTO webhooks (id, workspace_id, project_id, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE SET body = excluded.body",
    )
    .bind(webhook.id.as_str())
    .bind(webhook.source.workspace.as_ref().map(ToString::to_string))
    .bind(webhook.source.project.as_ref().map(ToString::to_string));
    db.execute(upsert.bind(to_body(webhook)?)).await
}

pub async fn delete_webhook(db: &mut Db, id: &WebhookId) -> Result<()> {
    db.execute(query("DELETE FROM webhooks WHERE id = $1").bind(id.as_str())).await
}

pub async fn add_delivery(db: &mut Db, delivery: &Delivery) -> Result<()> {
    let insert = query(
        "INSERT INTO deliveries (id, webhook_id, position, due, body)
         SELECT $1, $2, COALESCE(MAX(position), 0) + 1, $3, $4
         FROM deliveries WHERE webhook_id = $2",
    )
    .bind(delivery.id.as_str())
    .bind(delivery.webhook.as_str())
    .bind(delivery.created_at.as_millisecond())
    .bind(to_body(delivery)?);
    db.announce(Topic::Deliveries);
    db.execute(insert).await
}

/// Each webhook's first delivery, with the time at which it is due; the earliest first.
pub async fn next_deliveries(db: &mut Db, limit: usize) -> Result<Vec<(Delivery, Timestamp)>> {
    let select = query(
        "SELECT body, due FROM deliveries AS head WHERE position = (
             SELECT MIN(position) FROM deliveries WHERE webhook_id = head.webhook_id)
         ORDER BY due LIMIT $1",
    );
    let rows = db.rows(select.bind(limit as i64)).await?;
    let with_time = |row| {
        let delivery = from_body(row)?;
        Ok((delivery, Timestamp::from_millisecond(row.try_get("due")?).unwrap_or_default()))
    };
    rows.iter().map(with_time).collect()
}

/// Moves a delivery's due time. Returns false if it is not due at `from`, as when another replica
/// has taken it.
pub async fn postpone_delivery(
    db: &mut Db,
    id: &DeliveryId,
    from: Timestamp,
    to: Timestamp,
) -> Result<bool> {
    let update = query("UPDATE deliveries SET due = $3 WHERE id = $1 AND due = $2 RETURNING due")
        .bind(id.as_str())
        .bind(from.as_millisecond())
        .bind(to.as_millisecond());
    Ok(db.number(update).await?.is_some())
}

pub async fn delete_delivery(db: &mut Db, id: &DeliveryId) -> Result<()> {
    db.execute(query("DELETE FROM deliveries WHERE id = $1").bind(id.as_str())).await
}

pub async fn delete_deliveries_to(db: &mut Db, webhook: &WebhookId) -> Result<()> {
    let delete = query("DELETE FROM deliveries WHERE webhook_id = $1");
    db.execute(delete.bind(webhook.as_str())).await
}

/// Makes every delivery to `webhook` due by `latest`.
pub async fn hasten_deliveries_to(
    db: &mut Db,
    webhook: &WebhookId,
    latest: Timestamp,
) -> Result<()> {
    let update = query("UPDATE deliveries SET due = $2 WHERE webhook_id = $1 AND due > $2");
    db.announce(Topic::Deliveries);
    db.execute(update.bind(webhook.as_str()).bind(latest.as_millisecond())).await
}
