//! The page of a list that a request asks for, and the document that holds it.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::document::{Document, Resource};
use super::request_scope::RequestScope;
use crate::server::base::{Listing, Page};

const DEFAULT_PAGE_SIZE: u32 = 20;
const MAX_PAGE_SIZE: u32 = 100;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    #[serde(rename = "page[number]", deserialize_with = "number_or_blank")]
    number: Option<u32>,
    #[serde(rename = "page[size]", deserialize_with = "number_or_blank")]
    size: Option<u32>,
}

/// Some clients send a parameter that is unset with no value.
fn number_or_blank<'de, D: Deserializer<'de>>(parameter: D) -> Result<Option<u32>, D::Error> {
    let text = Some(String::deserialize(parameter)?).filter(|text| !text.is_empty());
    text.map(|text| text.parse().map_err(D::Error::custom)).transpose()
}

/// A list that comes whole, unless the request asks for a page. Many clients read only the first
/// answer of such a list, as they do with a workspace's variables.
pub fn all<A: Serialize>(resources: impl IntoIterator<Item = Resource<A>>) -> Document {
    let (paging, items) = (RequestScope::current().paging, Vec::from_iter(resources));
    if paging.number.or(paging.size).is_some() {
        let Listing { items, total } = paging.select(items);
        return list(items, paging.pagination(total));
    }
    let total = items.len() as u64;
    list(items, Pagination::new(1, total.max(DEFAULT_PAGE_SIZE.into()), total))
}

fn list<R: Serialize>(data: Vec<R>, pagination: Pagination) -> Document {
    let scope = RequestScope::current();
    let url = |number| scope.url_of_page(number, pagination.page_size);
    let links = Links { prev: pagination.prev_page.map(url), next: pagination.next_page.map(url) };
    Document::new(&List { data, links, meta: Meta { pagination } })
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

    pub fn pagination(&self, total: i64) -> Pagination {
        let Page { number, size } = self.page();
        Pagination::new(number.into(), size.into(), total.unsigned_abs())
    }

    pub fn document<T, R: Serialize>(
        &self,
        listing: Listing<T>,
        render: impl Fn(&T) -> R,
    ) -> Document {
        list(listing.items.iter().map(render).collect(), self.pagination(listing.total))
    }
}

#[derive(Serialize)]
struct List<R> {
    data: Vec<R>,
    links: Links,
    meta: Meta,
}

#[derive(Serialize)]
struct Links {
    prev: Option<String>,
    next: Option<String>,
}

#[derive(Serialize)]
struct Meta {
    pagination: Pagination,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pagination {
    pub current_page: u64,
    pub page_size: u64,
    pub prev_page: Option<u64>,
    pub next_page: Option<u64>,
    pub total_pages: u64,
    pub total_count: u64,
}

impl Pagination {
    fn new(number: u64, size: u64, total: u64) -> Self {
        let pages = total.div_ceil(size).max(1);
        Self {
            current_page: number,
            page_size: size,
            prev_page: (number > 1).then(|| number - 1),
            next_page: (number < pages).then(|| number + 1),
            total_pages: pages,
            total_count: total,
        }
    }
}
