//! What every document of the v2 API takes from its request, whichever handler makes it. So no
//! list can forget its pages, and no resource the organization's name.

use axum::extract::{FromRequestParts, Request};
use axum::http::Uri;

use super::body::Params;
use super::client::origin;
use super::page_query::Paging;
use crate::server::authz::Principal;
use crate::server::base::{Context, ORGANIZATION, Result};

#[derive(Clone)]
pub(super) struct RequestScope {
    pub organization: String,
    pub paging: Paging,
    origin: String,
    uri: Uri,
}

tokio::task_local! {
    static SCOPE: RequestScope;
}

impl Default for RequestScope {
    fn default() -> Self {
        let (paging, origin, uri) = Default::default();
        Self { organization: ORGANIZATION.to_owned(), paging, origin, uri }
    }
}

impl RequestScope {
    pub fn current() -> Self {
        SCOPE.try_with(Self::clone).unwrap_or_default()
    }

    /// `request` is one that the guard has admitted.
    pub async fn of(context: &Context, request: Request) -> Result<(Self, Request)> {
        let (mut parts, body) = request.into_parts();
        let mut scope = Self {
            paging: Params::from_request_parts(&mut parts, &()).await.map(|Params(it)| it)?,
            origin: origin(&parts, context).unwrap_or_default(),
            uri: parts.uri.clone(),
            ..Self::default()
        };
        // An agent reads no relationship, and its calls should not wait for this one.
        if parts.extensions.get::<Principal>().is_some_and(|it| it.job().is_none()) {
            scope.organization = context.store.read().organization_name().await?;
        }
        Ok((scope, Request::from_parts(parts, body)))
    }

    pub async fn around<T>(self, answer: impl Future<Output = T>) -> T {
        SCOPE.scope(self, answer).await
    }

    /// The request's own URL, but for another page of the list.
    pub fn url_of_page(&self, number: u64, size: u64) -> String {
        let pairs = url::form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs.filter(|(name, _)| !name.starts_with("page[")))
            .append_pair("page[number]", &number.to_string())
            .append_pair("page[size]", &size.to_string())
            .finish();
        format!("{}{}?{query}", self.origin, self.uri.path())
    }
}

/// The name that the organization was given, or else `default`.
pub fn organization_name() -> String {
    RequestScope::current().organization
}
