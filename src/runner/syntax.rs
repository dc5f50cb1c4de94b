//! Reads HCL as people save it.

use hcl::edit::structure::Body;

use crate::problem::{Problem, Result};

pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// An error gives a line and quotes nothing, since the text may hold secrets. The parser refuses
/// more than 64 levels of nesting.
pub fn parse(text: &str) -> Result<Body> {
    hcl::edit::parser::parse_body(text)
        .map_err(|error| Problem::new(format!("invalid HCL on line {}", error.location().line())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_nesting_is_parsed_or_refused_but_never_fatal() {
        for (open, close) in [("[", "]"), ("{ a = ", "}"), ("\"${", "}\""), ("!", ""), ("f(", ")")]
        {
            let nested = |depth| format!("a = {}x{}\n", open.repeat(depth), close.repeat(depth));
            assert!(parse(&nested(20)).is_ok(), "{open}");
            assert!(parse(&nested(100_000)).is_err(), "{open}");
        }
    }
}
