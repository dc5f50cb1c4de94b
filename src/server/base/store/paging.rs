//! Pages of lists, and searches in them.

/// Numbered from 1.
#[derive(Clone, Copy)]
pub struct Page {
    pub number: u32,
    pub size: u32,
}

impl Page {
    pub const ALL: Self = Self { number: 1, size: u32::MAX };
}

pub struct Listing<T> {
    pub items: Vec<T>,
    pub total: i64,
}

/// For `LIKE … ESCAPE '!'`, to match `text` itself in lower case.
pub fn like_literal(text: &str) -> String {
    text.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_")
}
