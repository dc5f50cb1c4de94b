-- Roughly when an agent last called. Null until a server next notes that.
ALTER TABLE agents ADD COLUMN seen_at BIGINT;
CREATE INDEX agents_by_last_call ON agents (seen_at);

-- Earlier values of sensitive variables, sealed. An owner is a workspace, a variable set,
-- `<workspace>/sets` for the sets that it has lost, or `global` for those that all have lost.
CREATE TABLE former_secrets (
    owner_id TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
