//! Pages of lists, and searches in them.

/// One page of a list. The first has the number 1.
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

/// `text` as a column holds it for searching. The databases differ on the case of letters outside
/// ASCII, so it is lowered here. Neither can search past a NUL.
pub fn searchable(text: &str) -> String {
    text.to_lowercase().replace('\0', "\u{fffd}")
}

/// A pattern for `LIKE … ESCAPE '!'` that matches `text` itself, in lower case.
pub fn like_literal(text: &str) -> String {
    searchable(text).replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

/// A pattern for `LIKE … ESCAPE '!'` that matches whatever holds `text`, in lower case.
pub fn like_part(text: &str) -> String {
    format!("%{}%", like_literal(text))
}
