-- Agent pools. The default pool is the server's own settings, and has no row.

CREATE TABLE agent_pools (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);
