-- Projects, teams, the rights that are granted by id, and the names that workspaces once had.

ALTER TABLE organizations ADD COLUMN given_name TEXT;

CREATE TABLE projects (
    id TEXT PRIMARY KEY,
    lower_name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);
INSERT INTO projects (id, lower_name, body)
VALUES ('prj-default', 'default project', '{"id":"prj-default","name":"Default Project"}');

-- This is no reference, since a backup copies `workspaces` before `projects`.
ALTER TABLE workspaces ADD COLUMN project_id TEXT NOT NULL DEFAULT 'prj-default';
-- The result of the last drift check (model/drift.rs), or null if there is none.
ALTER TABLE workspaces ADD COLUMN drift TEXT;
UPDATE workspaces SET indexed_revision = -1;
CREATE INDEX workspaces_of_project ON workspaces (project_id, name, id);
CREATE INDEX workspaces_by_drift ON workspaces (drift, name, id) WHERE drift IS NOT NULL;

CREATE TABLE former_names (
    lower_name TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL REFERENCES workspaces (id) ON DELETE CASCADE
);
CREATE INDEX former_names_of_workspace ON former_names (workspace_id);

CREATE TABLE teams (
    id TEXT PRIMARY KEY,
    lower_name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

-- `source` says what made the membership: a `person`, or a `group` of an identity provider.
CREATE TABLE team_members (
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    source TEXT NOT NULL,
    PRIMARY KEY (user_id, team_id)
);
CREATE INDEX members_of_team ON team_members (team_id);

-- A holder is a user or a team. A grant is on either a project or a workspace.
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    holder_id TEXT NOT NULL,
    project_id TEXT REFERENCES projects (id) ON DELETE CASCADE,
    workspace_id TEXT REFERENCES workspaces (id) ON DELETE CASCADE,
    body TEXT NOT NULL
);
CREATE INDEX grants_of_holder ON grants (holder_id);
CREATE INDEX grants_on_project ON grants (project_id);
CREATE INDEX grants_on_workspace ON grants (workspace_id);

CREATE TABLE variable_set_projects (
    project_id TEXT NOT NULL REFERENCES projects (id) ON DELETE CASCADE,
    set_id TEXT NOT NULL REFERENCES variable_sets (id) ON DELETE CASCADE,
    PRIMARY KEY (project_id, set_id)
);
CREATE INDEX projects_of_variable_set ON variable_set_projects (set_id);
