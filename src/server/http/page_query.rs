//! The page of a list that a request asks for.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::server::base::Page;

pub(super) const DEFAULT_PAGE_SIZE: u32 = 20;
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

impl Paging {
    pub fn page(&self) -> Page {
        let size = self.size.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE);
        Page { number: self.number.unwrap_or(1).max(1), size }
    }

    pub(super) fn is_given(&self) -> bool {
        self.number.or(self.size).is_some()
    }
}
