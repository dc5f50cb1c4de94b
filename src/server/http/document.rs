//! The JSON:API documents that the server answers with.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use super::request_scope::organization_name;

pub type Created = (StatusCode, Document);

/// A document as JSON text, so that one type serves as the answer of every handler.
pub struct Document(serde_json::Result<Vec<u8>>);

impl Document {
    pub(super) fn new(content: &impl Serialize) -> Self {
        Self(serde_json::to_vec(content))
    }
}

impl IntoResponse for Document {
    fn into_response(self) -> Response {
        match self.0 {
            Ok(text) => ([(CONTENT_TYPE, "application/vnd.api+json")], text).into_response(),
            Err(error) => {
                tracing::error!("cannot serialize a document: {error}");
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            }
        }
    }
}

/// The envelope of a document or of a relationship, in a request or in an answer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Data<T> {
    pub data: T,
}

/// A resource object. Each feature's `documents` defines its attributes.
#[derive(Clone, Serialize)]
pub struct Resource<Attributes> {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub id: String,
    pub attributes: Attributes,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    relationships: BTreeMap<&'static str, Data<Linkage>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    links: BTreeMap<&'static str, String>,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
enum Linkage {
    One(Option<Link>),
    Many(Vec<Link>),
}

#[derive(Clone, Serialize)]
struct Link {
    #[serde(rename = "type")]
    kind: &'static str,
    id: String,
}

impl<Attributes> Resource<Attributes> {
    pub fn new(kind: &'static str, id: impl ToString, attributes: Attributes) -> Self {
        let (relationships, links) = Default::default();
        Self { kind, id: id.to_string(), attributes, relationships, links }
    }

    /// Adds `url` to the resource's `links`.
    pub fn with_url(mut self, name: &'static str, url: String) -> Self {
        self.links.insert(name, url);
        self
    }

    /// Adds the relationship `name`, to one resource of type `kind`.
    pub fn link(self, name: &'static str, kind: &'static str, id: impl ToString) -> Self {
        self.link_or_null(name, kind, Some(id))
    }

    /// Like `link`, but the relationship's `data` is `null` if there is no `id`.
    pub fn link_or_null(
        self,
        name: &'static str,
        kind: &'static str,
        id: Option<impl ToString>,
    ) -> Self {
        self.with(name, Linkage::One(id.map(|id| Link { kind, id: id.to_string() })))
    }

    /// Adds the relationship `organization`. The `tfe` provider would replace a resource whose
    /// organization has another name than the one in its configuration.
    pub fn in_organization(self) -> Self {
        self.link("organization", "organizations", organization_name())
    }

    /// Like `link`, but leaves the relationship out if there is no `id`.
    pub fn link_optional(
        self,
        name: &'static str,
        kind: &'static str,
        id: Option<impl ToString>,
    ) -> Self {
        match id {
            Some(id) => self.link(name, kind, id),
            None => self,
        }
    }

    /// Adds the relationship `name`, to any number of resources of type `kind`.
    pub fn link_many(
        self,
        name: &'static str,
        kind: &'static str,
        ids: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let links = ids.into_iter().map(|id| Link { kind, id: id.to_string() });
        self.with(name, Linkage::Many(links.collect()))
    }

    fn with(mut self, name: &'static str, data: Linkage) -> Self {
        self.relationships.insert(name, Data { data });
        self
    }
}

/// The attributes of a resource that shows nothing but its name.
#[derive(Serialize)]
pub struct NameOnly {
    pub name: String,
}

pub fn one<A: Serialize>(resource: Resource<A>) -> Document {
    Document::new(&Data { data: resource })
}

pub fn created<A: Serialize>(resource: Resource<A>) -> Created {
    (StatusCode::CREATED, one(resource))
}
