//! A server's storage in production: a database and a bucket, both new and both real.

use super::{Bucket, POSTGRES_PASSWORD, Postgres, S3_KEY_ID, S3_SECRET_KEY};

pub const ENCRYPTION_PASSWORD: &str = "the encryption password of this test";

pub struct External {
    pub database: Postgres,
    pub bucket: Bucket,
}

impl External {
    pub fn new() -> Self {
        // Both are made at once, since each may have to wait for its server to start.
        let database = std::thread::spawn(Postgres::new);
        Self { bucket: Bucket::new(), database: database.join().unwrap() }
    }

    /// The variables that make a server use them.
    pub fn settings(&self) -> Vec<(String, String)> {
        let settings = [
            ("TFE_DATABASE_HOST", &*self.database.address()),
            ("TFE_DATABASE_NAME", &self.database.name),
            ("TFE_DATABASE_USER", &self.database.name),
            ("TFE_DATABASE_PASSWORD", POSTGRES_PASSWORD),
            ("TFE_DATABASE_PARAMETERS", "sslmode=disable"),
            ("TFE_OBJECT_STORAGE_TYPE", "s3"),
            ("TFE_OBJECT_STORAGE_S3_BUCKET", &self.bucket.name),
            ("TFE_OBJECT_STORAGE_S3_ENDPOINT", &self.bucket.endpoint()),
            ("TFE_OBJECT_STORAGE_S3_REGION", "us-east-1"),
            ("TFE_OBJECT_STORAGE_S3_ACCESS_KEY_ID", S3_KEY_ID),
            ("TFE_OBJECT_STORAGE_S3_SECRET_ACCESS_KEY", S3_SECRET_KEY),
            ("TFE_ENCRYPTION_PASSWORD", ENCRYPTION_PASSWORD),
        ];
        settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }
}
