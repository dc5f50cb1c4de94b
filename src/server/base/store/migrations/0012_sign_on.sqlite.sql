-- SQLite cannot drop NOT NULL, so the table is made anew, and with it the one that refers to it.

CREATE TABLE new_webhooks (
    id TEXT PRIMARY KEY,
    workspace_id TEXT REFERENCES workspaces (id) ON DELETE CASCADE,
    body TEXT NOT NULL,
    project_id TEXT REFERENCES projects (id) ON DELETE CASCADE
);
CREATE TABLE new_deliveries (
    id TEXT PRIMARY KEY,
    webhook_id TEXT NOT NULL REFERENCES new_webhooks (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    due BIGINT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO new_webhooks (id, workspace_id, body) SELECT id, workspace_id, body FROM webhooks;
INSERT INTO new_deliveries SELECT id, webhook_id, position, due, body FROM deliveries;
DROP TABLE deliveries;
DROP TABLE webhooks;
ALTER TABLE new_webhooks RENAME TO webhooks;
ALTER TABLE new_deliveries RENAME TO deliveries;
CREATE INDEX webhooks_of_workspace ON webhooks (workspace_id);
CREATE INDEX deliveries_of_webhook ON deliveries (webhook_id, position);

