//! The page of a list that a request asks for, and the document that holds it.

use serde::{Deserialize, Serialize};

use super::document::Document;
use crate::server::base::{Listing, Page};

const DEFAULT_PAGE_SIZE: u32 = 20;
const MAX_PAGE_SIZE: u32 = 100;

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

    pub fn pagination(&self, total: i64) -> Pagination {
        let Page { number, size } = self.page();
        let (number, size, total) = (u64::from(number), u64::from(size), total.unsigned_abs());
        let pages = total.div_ceil(size).max(1);
        Pagination {
            current_page: number,
            page_size: size,
            prev_page: (number > 1).then(|| number - 1),
            next_page: (number < pages).then(|| number + 1),
            total_pages: pages,
            total_count: total,
        }
    }

    pub fn document<T, R: Serialize>(
        &self,
        listing: Listing<T>,
        render: impl Fn(&T) -> R,
    ) -> Document {
        Document::new(&List {
            data: listing.items.iter().map(render).collect(),
            meta: Meta { pagination: self.pagination(listing.total) },
        })
    }
}

#[derive(Serialize)]
struct List<R> {
    data: Vec<R>,
    meta: Meta,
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
