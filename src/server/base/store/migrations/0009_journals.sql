-- An apply has a row from its start until it reports its state as whole. A lost apply's row outlives
-- its chunks, so that `size` tells a node whether it has more than the server ever had.
CREATE TABLE journals (
    run_id TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    size BIGINT NOT NULL
);
CREATE INDEX journals_of_workspace ON journals (workspace_id);

-- Each chunk is sealed, and stored under the offset of its first byte.
CREATE TABLE journal_chunks (
    run_id TEXT NOT NULL REFERENCES journals (run_id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (run_id, position)
);
