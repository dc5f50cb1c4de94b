-- The rules by which plans need approvals. A rule is on either a project or a workspace.

CREATE TABLE approval_rules (
    id TEXT PRIMARY KEY,
    project_id TEXT REFERENCES projects (id) ON DELETE CASCADE,
    workspace_id TEXT REFERENCES workspaces (id) ON DELETE CASCADE,
    body TEXT NOT NULL
);
CREATE INDEX approval_rules_on_project ON approval_rules (project_id);
CREATE INDEX approval_rules_on_workspace ON approval_rules (workspace_id);
