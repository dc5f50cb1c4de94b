-- What `outrider migrate` has copied here, so that it can be repeated from any machine.

CREATE TABLE copy_records (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
