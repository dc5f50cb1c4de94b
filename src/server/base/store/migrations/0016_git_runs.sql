CREATE TABLE git_cursors (
    repository_id TEXT NOT NULL REFERENCES git_repositories (id) ON DELETE CASCADE,
    branch TEXT NOT NULL,
    -- The row has come from a backup, so the branch's newer commits may have been applied.
    is_restored BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (repository_id, branch)
);

CREATE TABLE git_updates (
    id TEXT PRIMARY KEY,
    repository_id TEXT NOT NULL REFERENCES git_repositories (id) ON DELETE CASCADE,
    -- Null for a move of a branch.
    number BIGINT,
    commit_id TEXT NOT NULL,
    -- Null while the pull request is open.
    ended_at BIGINT,
    body TEXT NOT NULL,
    UNIQUE (repository_id, number)
);
CREATE INDEX git_updates_by_end ON git_updates (repository_id, ended_at);
CREATE INDEX git_updates_by_commit ON git_updates (commit_id);

CREATE TABLE git_plans (
    update_id TEXT NOT NULL REFERENCES git_updates (id) ON DELETE CASCADE,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    -- It is to be planned again, though the files are the same.
    is_due BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (update_id, workspace_id)
);
CREATE INDEX git_plans_by_workspace ON git_plans (workspace_id);

-- Each row says that an update has news to report. Changes only add rows, and so never wait for
-- each other.
CREATE TABLE git_news (
    id TEXT PRIMARY KEY,
    update_id TEXT NOT NULL,
    claimed_at BIGINT NOT NULL
);
CREATE INDEX git_news_by_update ON git_news (update_id);
