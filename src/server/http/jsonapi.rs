//! JSON:API for handlers: reads a request's document, and exports what builds an answer.

use std::collections::{BTreeMap, BTreeSet};

use axum::body::Body;
use axum::http::Method;
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::tolerated::{NOTHING_TOLERATED, Tolerated};
use super::unread;
use crate::server::base::{MAX_DOCUMENT_BYTES, Result};

pub use super::document::{Created, Data, Document, NameOnly, Resource, created, one};
pub use super::page_query::Paging;
pub use super::paging::{Pagination, all};

#[derive(Deserialize)]
pub struct Identifier<Id> {
    pub id: Id,
    /// Some clients send the whole resource, only to name it.
    #[serde(flatten)]
    _rest: BTreeMap<String, IgnoredAny>,
}

/// Stands for attributes or relationships of which a route reads none.
#[derive(Default, Deserialize)]
pub struct Nothing {}

#[derive(Deserialize)]
struct WithAttributes<T> {
    attributes: Option<T>,
    #[serde(rename = "relationships")]
    _relationships: Option<Nothing>,
}

/// The attributes of the resource that a request carries.
pub async fn attributes<T: DeserializeOwned + Default>(
    body: Body,
    limit: u64,
    tolerated: &Tolerated,
) -> Result<T> {
    let request: Data<WithAttributes<T>> = unread::read(body, limit, tolerated, &()).await?;
    Ok(request.data.attributes.unwrap_or_default())
}

/// Like [`attributes`], for a route to which some clients send no resource at all.
pub async fn optional_attributes<T: DeserializeOwned + Default>(body: Body) -> Result<T> {
    #[derive(Deserialize)]
    struct Request<T> {
        data: Option<WithAttributes<T>>,
    }
    let request: Request<T> =
        unread::read(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED, &()).await?;
    Ok(request.data.and_then(|data| data.attributes).unwrap_or_default())
}

/// The `data` of a request.
pub async fn data<T: DeserializeOwned>(body: Body, tolerated: &Tolerated) -> Result<T> {
    changes(body, tolerated, &()).await
}

/// The `data` of a request, which may repeat any part of the resource `shown`.
pub async fn changes<T: DeserializeOwned>(
    body: Body,
    tolerated: &Tolerated,
    shown: &impl Serialize,
) -> Result<T> {
    Ok(unread::read::<Data<T>>(body, MAX_DOCUMENT_BYTES, tolerated, shown).await?.data)
}

/// The `comment` or `reason` of an action. The API documents it as a bare field, and the CLIs send
/// it as an attribute.
pub async fn remark(body: Body) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Request {
        comment: Option<String>,
        reason: Option<String>,
        data: Option<Object>,
    }
    #[derive(Deserialize)]
    struct Object {
        attributes: Option<Remark>,
    }
    #[derive(Deserialize)]
    struct Remark {
        comment: Option<String>,
        reason: Option<String>,
    }
    let Request { comment, reason, data } =
        unread::read(body, MAX_DOCUMENT_BYTES, &NOTHING_TOLERATED, &()).await?;
    let attribute = data.and_then(|data| data.attributes).and_then(|it| it.comment.or(it.reason));
    Ok(comment.or(reason).or(attribute))
}

/// Deserializes an attribute that can be unset: `null` and `""` give `Some(None)`.
pub fn named<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    attribute: D,
) -> Result<Option<Option<T>>, D::Error> {
    match Value::deserialize(attribute)? {
        Value::String(text) if text.is_empty() => Ok(Some(None)),
        value => serde_json::from_value(value).map(Some).map_err(D::Error::custom),
    }
}

/// Changes a relationship to many: POST adds the `named` members, DELETE removes them, and PATCH
/// replaces all.
pub fn relate<T: Ord>(members: &mut BTreeSet<T>, method: &Method, named: impl Iterator<Item = T>) {
    match *method {
        Method::DELETE => named.for_each(|member| _ = members.remove(&member)),
        Method::PATCH => *members = named.collect(),
        _ => members.extend(named),
    }
}
