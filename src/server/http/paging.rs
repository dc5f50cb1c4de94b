//! The document that holds a page of a list.

use serde::Serialize;

use super::document::{Document, Resource};
use super::page_query::{DEFAULT_PAGE_SIZE, Paging};
use super::request_scope::RequestScope;
use crate::server::base::{Listing, Page};

/// A list that comes whole, unless the request asks for a page. Many clients read only the first
/// answer of such a list, as they do with a workspace's variables.
pub fn all<A: Serialize>(resources: impl IntoIterator<Item = Resource<A>>) -> Document {
    let (paging, items) = (RequestScope::current().paging, Vec::from_iter(resources));
    if paging.is_given() {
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
