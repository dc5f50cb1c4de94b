//! Builds a `WHERE` clause whose values are all bound parameters.

use sqlx::{AssertSqlSafe, query};

use super::database::Query;
use super::db::Db;
use super::paging::{Listing, Page};
use crate::server::base::failure::Result;

/// Conditions that must all hold. Their text is the program's own: outside input goes through
/// [`Filter::text`], [`Filter::texts`] or [`Filter::number`], which return its placeholder.
#[derive(Default)]
pub struct Filter {
    conditions: Vec<String>,
    values: Vec<Value>,
}

enum Value {
    Text(String),
    Number(i64),
}

impl Filter {
    pub fn and(&mut self, condition: impl Into<String>) {
        self.conditions.push(condition.into());
    }

    pub fn text(&mut self, text: impl ToString) -> String {
        self.bind(Value::Text(text.to_string()))
    }

    pub fn number(&mut self, number: i64) -> String {
        self.bind(Value::Number(number))
    }

    /// Returns a list for `IN (…)`. If there are no texts, the list matches nothing.
    pub fn texts(&mut self, texts: impl IntoIterator<Item = impl ToString>) -> String {
        let placeholders: Vec<_> = texts.into_iter().map(|text| self.text(text)).collect();
        if placeholders.is_empty() { "NULL".to_owned() } else { placeholders.join(", ") }
    }

    /// Requires `column` to be one of `texts`.
    pub fn and_in(&mut self, column: &str, texts: impl IntoIterator<Item = impl ToString>) {
        let texts = self.texts(texts);
        self.and(format!("{column} IN ({texts})"));
    }

    /// The statement `{before} WHERE … {after}`, with its values.
    pub fn query(&self, before: &str, after: &str) -> Query {
        let mut sql = before.to_owned();
        if !self.conditions.is_empty() {
            sql += &format!(" WHERE ({})", self.conditions.join(") AND ("));
        }
        let statement = query(AssertSqlSafe(format!("{sql} {after}")));
        self.values.iter().fold(statement, |statement, value| match value {
            Value::Text(text) => statement.bind(text.as_str()),
            Value::Number(number) => statement.bind(*number),
        })
    }

    fn bind(&mut self, value: Value) -> String {
        self.values.push(value);
        format!("${}", self.values.len())
    }
}

impl Db {
    /// Reads one page of the rows of `table` that pass `filter`, and counts them all.
    pub async fn filtered_page<T: serde::de::DeserializeOwned>(
        &mut self,
        table: &str,
        filter: &Filter,
        order: &str,
        page: Page,
    ) -> Result<Listing<T>> {
        let count = filter.query(&format!("SELECT COUNT(*) FROM {table}"), "");
        let (limit, offset) = (filter.values.len() + 1, filter.values.len() + 2);
        // The inner query skips and sorts ids, so that only the page's own bodies are read.
        let items = filter.query(
            &format!("SELECT body FROM {table} WHERE id IN (SELECT id FROM {table}"),
            &format!("ORDER BY {order} LIMIT ${limit} OFFSET ${offset}) ORDER BY {order}"),
        );
        self.listing(count, items, page).await
    }
}
