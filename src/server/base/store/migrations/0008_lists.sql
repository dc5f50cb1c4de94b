-- What lists are filtered and ordered by. The server fills these columns from the bodies, also for
-- rows that an earlier release writes (features/reindex).

-- The revision that the columns below are from, and a digest of what `workspace_tags` holds.
ALTER TABLE workspaces ADD COLUMN indexed_revision BIGINT NOT NULL DEFAULT -1;
ALTER TABLE workspaces ADD COLUMN indexed_tags TEXT NOT NULL DEFAULT '';
ALTER TABLE workspaces ADD COLUMN lower_name TEXT NOT NULL DEFAULT '';
-- These two are in nanoseconds, since several workspaces can be created in one millisecond.
ALTER TABLE workspaces ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE workspaces ADD COLUMN state_changed_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE workspaces ADD COLUMN current_run_id TEXT;
ALTER TABLE workspaces ADD COLUMN current_run_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE workspaces ADD COLUMN pool_id TEXT;
ALTER TABLE workspaces ADD COLUMN ssh_key_id TEXT;
ALTER TABLE workspaces ADD COLUMN is_stranded BIGINT NOT NULL DEFAULT 0;
-- When the next drift check is due: 0 while one is under way, and null if none is to come.
ALTER TABLE workspaces ADD COLUMN check_due BIGINT;

-- An index that holds `id` lets a list count and skip rows without reading their bodies.
CREATE INDEX workspaces_by_name ON workspaces (name, id, lower_name);
CREATE INDEX workspaces_in_any_case ON workspaces (LOWER(name), organization);
CREATE INDEX workspaces_by_age ON workspaces (created_at, name, id);
CREATE INDEX workspaces_by_state_change ON workspaces (state_changed_at, name, id);
CREATE INDEX workspaces_by_run_age ON workspaces (current_run_at, name, id);
CREATE INDEX workspaces_by_run ON workspaces (current_run_id);
CREATE INDEX workspaces_of_pool ON workspaces (pool_id, name, id);
CREATE INDEX workspaces_of_ssh_key ON workspaces (ssh_key_id) WHERE ssh_key_id IS NOT NULL;
CREATE INDEX workspaces_stranded ON workspaces (id) WHERE is_stranded = 1;
CREATE INDEX workspaces_by_check ON workspaces (pool_id, check_due, id) WHERE check_due IS NOT NULL;
CREATE INDEX workspaces_to_reindex ON workspaces (id) WHERE indexed_revision <> revision;

-- A plain tag has a `lower_name` to search in. A key with a value has a `binding`: `key,value`.
CREATE TABLE workspace_tags (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    lower_name TEXT,
    binding TEXT
);
CREATE INDEX tags_of_workspace ON workspace_tags (workspace_id);
CREATE INDEX tags_by_name ON workspace_tags (name, workspace_id);
CREATE INDEX tags_by_binding ON workspace_tags (binding, workspace_id) WHERE binding IS NOT NULL;

-- 1 once the columns below are from the run's final status, after which they cannot change.
ALTER TABLE runs ADD COLUMN indexed_final BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN status TEXT NOT NULL DEFAULT '';
-- One bit for each `Operation` (model/run.rs).
ALTER TABLE runs ADD COLUMN operations BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN lower_message TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN lower_creator TEXT NOT NULL DEFAULT '';

DROP INDEX runs_of_workspace;
CREATE INDEX runs_of_workspace ON runs (workspace_id, position, id);
CREATE INDEX runs_of_workspace_by_status ON runs (workspace_id, status, position, id);
CREATE INDEX runs_by_creation ON runs (created_at, position, id);
CREATE INDEX runs_by_status ON runs (status, created_at, position, id);
CREATE INDEX runs_to_reindex ON runs (id) WHERE indexed_final = 0;
