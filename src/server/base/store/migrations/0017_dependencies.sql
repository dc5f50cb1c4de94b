-- Dependencies between workspaces, and the runs that go in their order.

-- The workspace depends on the source. `is_due` says that the source has news for it.
CREATE TABLE dependencies (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    source_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    trigger_id TEXT UNIQUE,
    is_due BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (workspace_id, source_id)
);
CREATE INDEX dependencies_on_source ON dependencies (source_id);
CREATE INDEX due_dependencies ON dependencies (workspace_id) WHERE is_due = 1;

-- The other workspaces whose state a run has read. The rows go when the run ends.
CREATE TABLE state_reads (
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    source_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    body TEXT NOT NULL,
    PRIMARY KEY (run_id, source_id)
);
CREATE INDEX state_reads_of_source ON state_reads (source_id);

-- The runs of merges, and those that changed outputs have started.
CREATE TABLE ordered_runs (
    run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    workspace_id TEXT NOT NULL,
    merged_commit TEXT,
    last_cause BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX ordered_runs_of_workspace ON ordered_runs (workspace_id, last_cause);
CREATE INDEX ordered_runs_of_merge ON ordered_runs (merged_commit, last_cause);
