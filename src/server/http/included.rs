//! Adds to an answer the resources that its request's `include` names.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::client::Client;
use super::document::Resource;
use super::includes::Includes;
use crate::server::authz::Principal;
use crate::server::base::{Context, Failure, Result};

/// A resource's type and id.
type Key = (String, String);

fn key(resource: &Value) -> Key {
    let text = |name: &str| resource[name].as_str().unwrap_or_default().to_owned();
    (text("type"), text("id"))
}

fn identifier((kind, id): &Key) -> Value {
    json!({"type": kind, "id": id})
}

impl Includes {
    /// Runs the handler, and adds `included` to its document if the request asked for any.
    pub async fn answer(self, context: &Context, request: Request, next: Next) -> Result<Response> {
        let principal =
            request.extensions().get::<Principal>().filter(|_| !self.0.is_empty()).cloned();
        let Some(principal) = principal else { return Ok(next.run(request).await) };
        let (mut parts, body) = request.into_parts();
        let client = Client::from_request_parts(&mut parts, context).await?;
        let response = next.run(Request::from_parts(parts, body)).await;
        if !matches!(response.status(), StatusCode::OK | StatusCode::CREATED) {
            return Ok(response);
        }
        let (mut parts, body) = response.into_parts();
        let bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(Failure::storage)?;
        let document = serde_json::from_slice(&bytes).map_err(Failure::storage)?;
        let finder = Finder { context, principal: &principal, client: &client };
        let bytes = Box::pin(self.extend(document, &finder)).await?;
        parts.headers.remove(CONTENT_LENGTH);
        Ok(Response::from_parts(parts, bytes.into()))
    }

    async fn extend(&self, mut document: Value, finder: &Finder<'_>) -> Result<Vec<u8>> {
        let mut primary: Vec<&mut Value> = match &mut document["data"] {
            Value::Array(list) => list.iter_mut().collect(),
            one => vec![one],
        };
        let roots: Vec<Key> = primary.iter().map(|resource| key(resource)).collect();
        let mut graph = Graph::default();
        graph.resources.extend(primary.iter_mut().map(|resource| (key(resource), resource.take())));
        for path in &self.0 {
            let mut reached = BTreeSet::from_iter(roots.iter().cloned());
            for &name in path {
                for from in std::mem::take(&mut reached) {
                    reached.extend(graph.follow(finder, from, name).await?);
                }
            }
        }
        for (resource, key) in primary.into_iter().zip(&roots) {
            *resource = graph.resources.remove(key).unwrap_or_default();
        }
        #[derive(Serialize)]
        struct Compound {
            #[serde(flatten)]
            document: Value,
            included: Vec<Box<RawValue>>,
        }
        let included = graph.resources.values().map(to_raw_value);
        let included = included.chain(graph.raw.into_iter().map(Ok));
        let included = included.collect::<Result<_, _>>().map_err(Failure::storage)?;
        serde_json::to_vec(&Compound { document, included }).map_err(Failure::storage)
    }
}

/// The resources of an answer that have been found so far.
#[derive(Default)]
struct Graph {
    resources: BTreeMap<Key, Value>,
    raw: Vec<Box<RawValue>>,
    followed: BTreeMap<(Key, &'static str), Vec<Key>>,
}

impl Graph {
    /// Adds the resources that `from` has under `name`, and links `from` to them. Each relationship
    /// is looked up only once.
    async fn follow(
        &mut self,
        finder: &Finder<'_>,
        from: Key,
        name: &'static str,
    ) -> Result<Vec<Key>> {
        if let Some(known) = self.followed.get(&(from.clone(), name)) {
            return Ok(known.clone());
        }
        let FindRelated(find) = finder.context.part();
        let (is_many, keys): (_, Vec<Key>) = match find(finder, &from.0, &from.1, name).await?.0 {
            Found::One(found) => (false, found.into_iter().map(|it| self.add(it)).collect()),
            Found::Many(found) => (true, found.into_iter().map(|it| self.add(it)).collect()),
            Found::Raw(found) => {
                let (keys, texts): (Vec<_>, Vec<_>) = found.into_iter().unzip();
                self.raw.extend(texts);
                (true, keys)
            }
        };
        let mut links = keys.iter().map(identifier);
        let data = if is_many { links.collect() } else { links.next().unwrap_or_default() };
        if let Some(resource) = self.resources.get_mut(&from) {
            resource["relationships"][name] = json!({"data": data});
        }
        self.followed.insert((from, name), keys.clone());
        Ok(keys)
    }

    fn add(&mut self, resource: Value) -> Key {
        let key = key(&resource);
        self.resources.entry(key.clone()).or_insert(resource);
        key
    }
}

/// The resources at the other end of a relationship.
pub struct Related(Found);

enum Found {
    One(Option<Value>),
    Many(Vec<Value>),
    Raw(Vec<(Key, Box<RawValue>)>),
}

impl Related {
    /// An empty relationship to one resource.
    pub const NONE: Self = Self(Found::One(None));

    pub fn one(resource: Resource<impl Serialize>) -> Result<Self> {
        Ok(Self(Found::One(Some(serde_json::to_value(resource).map_err(Failure::storage)?))))
    }

    pub fn many<A: Serialize>(resources: impl IntoIterator<Item = Resource<A>>) -> Result<Self> {
        let values: Result<_, _> = resources.into_iter().map(serde_json::to_value).collect();
        Ok(Self(Found::Many(values.map_err(Failure::storage)?)))
    }

    /// Like `many`, but keeps the resources as text, so that no number in them is rounded.
    /// A path of `include` cannot go on from them.
    pub fn verbatim<A: Serialize>(
        resources: impl IntoIterator<Item = Resource<A>>,
    ) -> Result<Self> {
        let keyed = |resource: Resource<A>| -> Result<_> {
            let text = to_raw_value(&resource).map_err(Failure::storage)?;
            Ok(((resource.kind.to_owned(), resource.id), text))
        };
        Ok(Self(Found::Raw(resources.into_iter().map(keyed).collect::<Result<_>>()?)))
    }
}

/// Who asks for related resources, and how.
pub struct Finder<'a> {
    pub context: &'a Context,
    pub principal: &'a Principal,
    pub client: &'a Client,
}

/// Follows a relationship, given a resource's type and id and the relationship's name. The function
/// has to know every feature, so `app` provides it.
pub struct FindRelated(
    pub for<'a> fn(&'a Finder<'a>, &'a str, &'a str, &'a str) -> BoxFuture<'a, Result<Related>>,
);
