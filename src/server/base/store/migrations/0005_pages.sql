-- Browser sessions, the timelines of runs, drift checks and webhooks.

CREATE TABLE sessions (
    fingerprint TEXT PRIMARY KEY,
    token_id TEXT NOT NULL REFERENCES tokens (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_of_token ON sessions (token_id, expires_at);

CREATE TABLE moments (
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    microsecond BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX moments_of_run ON moments (run_id, microsecond);

CREATE TABLE baseline_variables (
    workspace_id TEXT PRIMARY KEY REFERENCES workspaces (id) ON DELETE CASCADE,
    body TEXT NOT NULL
);

CREATE TABLE webhooks (
    id TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    body TEXT NOT NULL
);
CREATE INDEX webhooks_of_workspace ON webhooks (workspace_id);

-- What has yet to reach a webhook. Of each webhook's rows only the first is tried.
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    webhook_id TEXT NOT NULL REFERENCES webhooks (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    due BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX deliveries_of_webhook ON deliveries (webhook_id, position);
