//! Reads and writes the records of what was copied.

use sqlx::query;

use super::records::CopyRecord;
use crate::server::base::{Db, Filter, Listing, Page, Result, to_body};

pub async fn copy_records(db: &mut Db, page: Page) -> Result<Listing<CopyRecord>> {
    db.filtered_page("copy_records", &Filter::default(), "id", page).await
}

pub async fn save_copy_record(db: &mut Db, record: &CopyRecord) -> Result<()> {
    let upsert = query(
        "INSERT INTO copy_records (id, body) VALUES ($1, $2)
         ON CONFLICT (id) DO UPDATE SET body = excluded.body",
    );
    db.execute(upsert.bind(record.id.as_str()).bind(to_body(record)?)).await
}
