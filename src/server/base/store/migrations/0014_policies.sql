-- Policy sets, their versions, and where each applies.

CREATE TABLE policy_sets (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    is_global BIGINT NOT NULL,
    body TEXT NOT NULL
);

-- `files` is null until an upload has been accepted.
CREATE TABLE policy_set_versions (
    id TEXT PRIMARY KEY,
    set_id TEXT NOT NULL REFERENCES policy_sets (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    body TEXT NOT NULL,
    files TEXT
);
CREATE UNIQUE INDEX versions_of_policy_set ON policy_set_versions (set_id, number);

-- A row names either a project or a workspace, to which the set applies or from which it is kept.
CREATE TABLE policy_set_places (
    set_id TEXT NOT NULL REFERENCES policy_sets (id) ON DELETE CASCADE,
    project_id TEXT REFERENCES projects (id) ON DELETE CASCADE,
    workspace_id TEXT REFERENCES workspaces (id) ON DELETE CASCADE,
    is_excluded BIGINT NOT NULL
);
CREATE INDEX places_of_policy_set ON policy_set_places (set_id);
CREATE INDEX policy_sets_of_project ON policy_set_places (project_id);
CREATE INDEX policy_sets_of_workspace ON policy_set_places (workspace_id);
