//! The envelopes of JSON:API.

use axum::body::Body;
use axum::http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::server::api::{Document, body};
use crate::server::failure::Result;
use crate::server::store::{Listing, Page};

const DEFAULT_PAGE_SIZE: u32 = 20;
const MAX_PAGE_SIZE: u32 = 100;

pub type Created = (StatusCode, Document);

#[derive(Deserialize)]
pub struct Data<T> {
    pub data: T,
}

#[derive(Deserialize)]
pub struct Identifier<Id> {
    pub id: Id,
}

/// The attributes of the resource that a request carries.
pub async fn attributes<T: DeserializeOwned + Default>(body: Body, limit: u64) -> Result<T> {
    #[derive(Deserialize)]
    struct Resource<T> {
        attributes: Option<T>,
    }
    Ok(body::json::<Data<Resource<T>>>(body, limit).await?.data.attributes.unwrap_or_default())
}

pub fn one(resource: Value) -> Document {
    Document(json!({"data": resource}))
}

pub fn created(resource: Value) -> Created {
    (StatusCode::CREATED, one(resource))
}

pub fn link(kind: &str, id: &str) -> Value {
    json!({"data": {"type": kind, "id": id}})
}

#[derive(Deserialize)]
pub struct Paging {
    #[serde(rename = "page[number]")]
    number: Option<u32>,
    #[serde(rename = "page[size]")]
    size: Option<u32>,
}

impl Paging {
    pub fn page(&self) -> Page {
        let size = self.size.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE);
        Page { number: self.number.unwrap_or(1).max(1), size }
    }

    pub fn document<T>(&self, listing: Listing<T>, render: impl Fn(&T) -> Value) -> Document {
        let Page { number, size } = self.page();
        let pages = listing.total.unsigned_abs().div_ceil(size.into()).max(1);
        Document(json!({
            "data": listing.items.iter().map(render).collect::<Vec<_>>(),
            "meta": {"pagination": {
                "current-page": number,
                "page-size": size,
                "prev-page": (number > 1).then(|| number - 1),
                "next-page": (u64::from(number) < pages).then(|| u64::from(number) + 1),
                "total-pages": pages,
                "total-count": listing.total,
            }},
        }))
    }
}
