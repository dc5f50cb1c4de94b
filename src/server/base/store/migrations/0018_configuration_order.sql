-- Orders the list of a workspace's configurations. An earlier release's rows come last.
ALTER TABLE configurations ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX configurations_by_age ON configurations (workspace_id, created_at);
