-- Users and their tokens, the audit trail, variables and SSH keys.

CREATE TABLE users (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

-- An owner is a user or an agent pool.
DROP TABLE tokens;
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,
    owner_id TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX tokens_of_owner ON tokens (owner_id, created_at);

-- Events outlive what they are about, so they hold names and no references.
CREATE TABLE audit_events (
    id TEXT PRIMARY KEY,
    microsecond BIGINT NOT NULL,
    actor TEXT NOT NULL,
    workspace TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX audit_events_by_age ON audit_events (microsecond);

CREATE TABLE variable_sets (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    is_global BIGINT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE variable_set_workspaces (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    set_id TEXT NOT NULL REFERENCES variable_sets (id) ON DELETE CASCADE,
    PRIMARY KEY (workspace_id, set_id)
);
CREATE INDEX workspaces_of_variable_set ON variable_set_workspaces (set_id);

-- An owner is a workspace or a variable set.
CREATE TABLE variables (
    id TEXT PRIMARY KEY,
    owner_id TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX variables_of_owner ON variables (owner_id);

CREATE TABLE ssh_keys (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

CREATE INDEX configurations_of_workspace ON configurations (workspace_id);
CREATE INDEX jobs_of_workspace ON jobs (workspace_id);
