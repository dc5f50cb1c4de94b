-- The private module registry. An `address` is NAME/PROVIDER in lower case, and a `number` is a
-- version without its build metadata.

CREATE TABLE registry_modules (
    id TEXT PRIMARY KEY,
    address TEXT NOT NULL UNIQUE,
    repository_id TEXT REFERENCES git_repositories (id),
    body TEXT NOT NULL
);
CREATE INDEX modules_of_repository ON registry_modules (repository_id);

-- `manual` has the README, the inputs and the outputs, which lists do not read.
CREATE TABLE registry_versions (
    id TEXT PRIMARY KEY,
    module_id TEXT NOT NULL REFERENCES registry_modules (id) ON DELETE CASCADE,
    number TEXT NOT NULL,
    body TEXT NOT NULL,
    manual TEXT,
    UNIQUE (module_id, number)
);

-- These rows outlive their versions and modules, so that a number never gets other files.
CREATE TABLE registry_digests (
    address TEXT NOT NULL,
    number TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (address, number)
);

-- What each workspace's last applied configuration calls.
CREATE TABLE registry_uses (
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE,
    address TEXT NOT NULL,
    number TEXT NOT NULL,
    PRIMARY KEY (workspace_id, address, number)
);
CREATE INDEX uses_of_module ON registry_uses (address);

-- Other names by which a source may call this registry: hosts, which have a dot, and namespaces.
CREATE TABLE registry_aliases (
    name TEXT PRIMARY KEY
);
