-- Git hosts, their repositories and accounts, and what has yet to be sent to them.

CREATE TABLE git_connections (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

CREATE TABLE git_accounts (
    connection_id TEXT NOT NULL REFERENCES git_connections (id) ON DELETE CASCADE,
    account_id TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    body TEXT NOT NULL,
    PRIMARY KEY (connection_id, account_id),
    UNIQUE (user_id, connection_id)
);

CREATE TABLE git_repositories (
    id TEXT PRIMARY KEY,
    connection_id TEXT NOT NULL REFERENCES git_connections (id) ON DELETE CASCADE,
    identifier TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX git_repositories_of_connection ON git_repositories (connection_id, identifier);

-- This is no reference, since a backup copies `workspaces` before `git_repositories`.
ALTER TABLE workspaces ADD COLUMN repository_id TEXT;
CREATE INDEX workspaces_of_repository ON workspaces (repository_id, name) WHERE repository_id IS NOT NULL;

-- The work on a repository that one replica does at a time. Times are in milliseconds.
CREATE TABLE git_chores (
    repository_id TEXT NOT NULL REFERENCES git_repositories (id) ON DELETE CASCADE,
    chore TEXT NOT NULL,
    -- How often it was asked for. A turn that ends with a higher count than it began with is repeated.
    hints BIGINT NOT NULL DEFAULT 0,
    due BIGINT NOT NULL DEFAULT 0,
    claim TEXT,
    claimed_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (repository_id, chore)
);

-- The outbox. A row has the newest content of one status or one comment.
CREATE TABLE git_messages (
    repository_id TEXT NOT NULL REFERENCES git_repositories (id) ON DELETE CASCADE,
    subject TEXT NOT NULL,
    digest TEXT NOT NULL,
    queued_at BIGINT NOT NULL,
    -- These two are null once the content is sent. The content is encrypted.
    due BIGINT,
    content TEXT,
    sent_digest TEXT,
    -- The attempts since the last that is known to have arrived, and why the latest failed.
    attempts BIGINT NOT NULL DEFAULT 0,
    problem TEXT,
    comment_id BIGINT,
    PRIMARY KEY (repository_id, subject)
);
CREATE INDEX git_messages_due ON git_messages (repository_id, due) WHERE due IS NOT NULL;
