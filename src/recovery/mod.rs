//! What a person is shown of a lost apply: the report, its text and its `import` blocks.

mod imports;
mod report;
mod text;

pub(crate) use report::*;
pub(crate) use text::printable;
