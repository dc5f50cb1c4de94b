-- While a row's time has not come, no blob is deleted. A backup or a restore makes one.
CREATE TABLE blob_holds (
    id TEXT PRIMARY KEY,
    ends_at BIGINT NOT NULL
);
