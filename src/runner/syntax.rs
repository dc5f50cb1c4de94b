//! Parses users' HCL without letting its depth overflow the agent's stack.

use hcl::edit::structure::Body;

use crate::problem::{Problem, Result};

/// The parser recurses, by up to about this much for each level of nesting.
const STACK_BYTES_PER_LEVEL: usize = 64 << 10;
const BASE_STACK_BYTES: usize = 8 << 20;
const MAX_STACK_BYTES: usize = 1 << 30;

pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Parses `text`, and returns what `read` makes of it. An error gives a line, and quotes nothing.
pub fn with_body<T: Send>(text: &str, read: impl FnOnce(Body) -> T + Send) -> Result<T> {
    // Every level begins with one of these. Stack that is never touched costs no memory.
    let levels = text.bytes().filter(|byte| b"([{!-?".contains(byte)).count();
    let stack = (BASE_STACK_BYTES + levels * STACK_BYTES_PER_LEVEL).min(MAX_STACK_BYTES);
    let parse = || match hcl::edit::parser::parse_body(text) {
        Ok(body) => Ok(read(body)),
        Err(error) => Err(Problem::new(format!("invalid HCL on line {}", error.location().line()))),
    };
    if nesting(text) > MAX_STACK_BYTES / STACK_BYTES_PER_LEVEL / 4 {
        return Err(Problem::new("the HCL is nested too deeply"));
    }
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(stack).spawn_scoped(scope, parse)?;
        parser.join().map_err(|_| Problem::new("the HCL could not be parsed"))?
    })
}

/// The depth of brackets, counted without regard to strings.
fn nesting(text: &str) -> usize {
    let depths = text.bytes().scan(0usize, |depth, byte| {
        match byte {
            b'(' | b'[' | b'{' => *depth += 1,
            b')' | b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_nesting_is_parsed_or_refused_but_never_fatal() {
        let nested = |depth| format!("a = {}1{}\n", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(with_body(&nested(4000), |body| body.len()).unwrap(), 1);
        assert!(with_body(&nested(1_000_000), |_| ()).is_err());
    }
}
