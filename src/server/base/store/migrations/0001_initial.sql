-- SQLite and PostgreSQL both run this file. Once released it never changes: add another.
-- A `body` is a JSON document (store/records.rs); other columns exist to find rows by.
-- Times are milliseconds since 1970.

-- One row. The master key is encrypted under the password, and every other secret under it.
CREATE TABLE installation (
    id TEXT PRIMARY KEY,
    master_key TEXT NOT NULL
);

CREATE TABLE loose_blobs (
    id TEXT PRIMARY KEY,
    delete_at BIGINT NOT NULL
);
CREATE INDEX loose_blobs_by_time ON loose_blobs (delete_at);

CREATE TABLE keys (
    name TEXT PRIMARY KEY,
    secret TEXT NOT NULL
);

CREATE TABLE tokens (
    fingerprint TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL
);

CREATE TABLE organizations (
    name TEXT PRIMARY KEY
);
INSERT INTO organizations (name) VALUES ('default');

CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    organization TEXT NOT NULL REFERENCES organizations (name),
    name TEXT NOT NULL,
    revision BIGINT NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (organization, name)
);

CREATE TABLE configurations (
    id TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    body TEXT NOT NULL
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    position BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    is_final BIGINT NOT NULL,
    queues BIGINT NOT NULL,
    deadline BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX runs_of_workspace ON runs (workspace_id, position);
CREATE INDEX runs_queueing ON runs (workspace_id, position) WHERE queues = 1;
CREATE INDEX runs_by_age ON runs (is_final, created_at);
CREATE INDEX runs_by_deadline ON runs (deadline) WHERE deadline IS NOT NULL;

CREATE TABLE run_variables (
    run_id TEXT PRIMARY KEY REFERENCES runs (id),
    body TEXT NOT NULL
);

-- A job is open for as long as it has a deadline.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    ticket TEXT UNIQUE,
    deadline BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX jobs_by_deadline ON jobs (deadline) WHERE deadline IS NOT NULL;

CREATE TABLE agents (
    id TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    instance TEXT,
    body TEXT NOT NULL,
    UNIQUE (token, instance)
);

CREATE TABLE log_chunks (
    run_id TEXT NOT NULL,
    phase TEXT NOT NULL,
    position BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (run_id, phase, position)
);

CREATE TABLE state_versions (
    id TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id),
    status TEXT NOT NULL,
    md5 TEXT NOT NULL,
    position BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX state_versions_of_workspace ON state_versions (workspace_id, status, position);
CREATE INDEX state_versions_by_md5 ON state_versions (workspace_id, md5);
