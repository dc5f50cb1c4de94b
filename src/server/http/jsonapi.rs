//! The envelopes of JSON:API.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::tolerated::{NOTHING_TOLERATED, Tolerated};
use super::unread;
use crate::server::base::{Listing, MAX_DOCUMENT_BYTES, Page, Result};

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
    /// Some clients send the whole resource, only to name it.
    #[serde(flatten)]
    _rest: BTreeMap<String, IgnoredAny>,
}

/// For attributes or relationships of which a route reads none.
#[derive(Default, Deserialize)]
pub struct Nothing {}

/// The attributes of the resource that a request carries.
pub async fn attributes<T: DeserializeOwned + Default>(
    body: Body,
    limit: u64,
    tolerated: &Tolerated,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Resource<T> {
        attributes: Option<T>,
        #[serde(rename = "relationships")]
        _relationships: Option<Nothing>,
    }
    let request: Data<Resource<T>> = unread::read(body, limit, tolerated, &Value::Null).await?;
    Ok(request.data.attributes.unwrap_or_default())
}

/// The `data` of a request.
pub async fn data<T: DeserializeOwned>(body: Body, tolerated: &Tolerated) -> Result<T> {
    changes(body, tolerated, &Value::Null).await
}

/// The `data` of a request, which may repeat any part of the resource `shown`.
pub async fn changes<T: DeserializeOwned>(
    body: Body,
    tolerated: &Tolerated,
    shown: &Value,
) -> Result<T> {
    Ok(unread::read::<Data<T>>(body, MAX_DOCUMENT_BYTES, tolerated, shown).await?.data)
}

/// The API documents an action's remark as a bare field; the CLIs send it as an attribute.
pub async fn remark(body: Body) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Request {
        comment: Option<String>,
        reason: Option<String>,
        data: Option<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        attributes: Option<Remark>,
    }
    #[derive(Deserialize)]
    struct Remark {
        comment: Option<String>,
        reason: Option<String>,
    }
    let Request { comment, reason, data } =
        unread::read(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED, &Value::Null).await?;
    let attribute = data.and_then(|data| data.attributes).and_then(|it| it.comment.or(it.reason));
    Ok(comment.or(reason).or(attribute))
}

/// Reads an attribute that a request names, which unsets it if it is `null` or `""`.
pub fn named<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    attribute: D,
) -> Result<Option<Option<T>>, D::Error> {
    match Value::deserialize(attribute)? {
        Value::String(text) if text.is_empty() => Ok(Some(None)),
        value => serde_json::from_value(value).map(Some).map_err(D::Error::custom),
    }
}

/// What each method means on a relationship to many.
pub fn relate<T: Ord>(members: &mut BTreeSet<T>, method: &Method, named: impl Iterator<Item = T>) {
    match *method {
        Method::DELETE => named.for_each(|member| _ = members.remove(&member)),
        Method::PATCH => *members = named.collect(),
        _ => members.extend(named),
    }
}

/// A list that has no pages.
pub fn all(resources: impl IntoIterator<Item = Value>) -> Document {
    one(Value::from_iter(resources))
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

    /// This page of a list that is already at hand.
    pub fn select<T>(&self, items: Vec<T>) -> Listing<T> {
        let (Page { number, size }, total) = (self.page(), items.len() as i64);
        let page =
            items.into_iter().skip((number as usize - 1) * size as usize).take(size as usize);
        Listing { items: page.collect(), total }
    }

    pub fn pagination(&self, total: i64) -> [(&'static str, Option<u64>); 6] {
        let Page { number, size } = self.page();
        let (number, size, total) = (u64::from(number), u64::from(size), total.unsigned_abs());
        let pages = total.div_ceil(size).max(1);
        [
            ("current-page", Some(number)),
            ("page-size", Some(size)),
            ("prev-page", (number > 1).then(|| number - 1)),
            ("next-page", (number < pages).then(|| number + 1)),
            ("total-pages", Some(pages)),
            ("total-count", Some(total)),
        ]
    }

    pub fn document<T>(&self, listing: Listing<T>, render: impl Fn(&T) -> Value) -> Document {
        Document(json!({
            "data": Value::from_iter(listing.items.iter().map(render)),
            "meta": {"pagination": Value::from_iter(self.pagination(listing.total))},
        }))
    }
}

/// A JSON:API document.
pub struct Document<T = Value>(pub T);

impl<T: Serialize> IntoResponse for Document<T> {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/vnd.api+json")], Json(self.0)).into_response()
    }
}
