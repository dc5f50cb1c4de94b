-- Since when a run's logs, or a configuration's archive, have been of no use to a run. Null for a
-- run that is open, and for what retention has already deleted.

ALTER TABLE runs ADD COLUMN idle_since BIGINT;
CREATE INDEX runs_by_idleness ON runs (idle_since) WHERE idle_since IS NOT NULL;

ALTER TABLE configurations ADD COLUMN idle_since BIGINT;
CREATE INDEX configurations_by_idleness ON configurations (idle_since) WHERE idle_since IS NOT NULL;

-- Finds a workspace's open runs without reading its history.
CREATE INDEX runs_by_finality ON runs (workspace_id, is_final, position);
