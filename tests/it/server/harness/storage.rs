//! What a site has stored, wherever that is.

use std::fs;

use super::Site;
use super::twin::is_on_postgres;
use crate::support::{External, Launch};

pub(super) fn storage_of_this_test() -> Option<External> {
    let advice = "only a test's own thread knows its storage: start this one with `spawn_case`";
    is_on_postgres().expect(advice).then(External::new)
}

impl Site {
    pub fn external(&self) -> &External {
        self.external.as_ref().expect("this site is on SQLite")
    }

    pub fn object_names(&self) -> Vec<String> {
        match &self.external {
            Some(external) => external.bucket.names(),
            None => {
                let files = fs::read_dir(self.data_dir().join("blobs")).unwrap().flatten();
                files.map(|file| file.file_name().into_string().unwrap()).collect()
            }
        }
    }

    pub fn blob_names(&self) -> Vec<String> {
        self.object_names().into_iter().filter(|name| name.starts_with("blob-")).collect()
    }

    /// The content of a stored object, or `None` if it has been deleted.
    pub fn object(&self, name: &str) -> Option<Vec<u8>> {
        match &self.external {
            Some(external) => external.bucket.get(name),
            None => fs::read(self.data_dir().join("blobs").join(name)).ok(),
        }
    }

    pub fn put_object(&self, name: &str, content: &[u8]) {
        match &self.external {
            Some(external) => external.bucket.put(name, content),
            None => drop(self.scratch.write(&format!("data/blobs/{name}"), content)),
        }
    }

    /// Runs a statement behind the server's back, and returns the rows.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        if let Some(external) = &self.external {
            return external.database.sql(statement);
        }
        let mut sqlite = self.scratch.command("sqlite3");
        sqlite.args(["-cmd", ".timeout 20000", "data/outrider.db", statement]);
        sqlite.finish().succeeds().stdout.trim().to_owned()
    }

    /// All that the database and the blob store hold, as text in which to search for a secret.
    pub fn stored_bytes(&self) -> String {
        let mut pieces = match &self.external {
            Some(external) => {
                let mut dump = external.database.client("pg_dump");
                dump.env("PGOPTIONS", "-c bytea_output=escape");
                vec![dump.finish().succeeds().stdout.into_bytes()]
            }
            // The write-ahead log is read first, since pages move from it to the database.
            None => ["outrider.db-wal", "outrider.db"]
                .map(|file| fs::read(self.data_dir().join(file)).unwrap())
                .into(),
        };
        pieces.extend(self.object_names().iter().filter_map(|name| self.object(name)));
        String::from_utf8_lossy(&pieces.concat()).into_owned()
    }
}
