-- Single sign-on, and webhooks of a project or of the whole site.

CREATE INDEX webhooks_of_project ON webhooks (project_id);

CREATE TABLE sso_subjects (
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    PRIMARY KEY (issuer, subject)
);
CREATE INDEX sso_subjects_of_user ON sso_subjects (user_id);

-- What `terraform login` has been promised and has yet to fetch. A token has one at a time.
CREATE TABLE login_codes (
    token_id TEXT PRIMARY KEY REFERENCES tokens (id) ON DELETE CASCADE,
    fingerprint TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);
