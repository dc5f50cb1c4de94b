//! What the literal text of a string stands for.

use super::tokens::{Kind, Token};

/// `None` if the token is no literal text, or has an escape that HCL lacks.
pub(super) fn decode(token: &Token) -> Option<String> {
    let text = token.text.replace("$${", "${").replace("%%{", "%{");
    match token.kind {
        Kind::HeredocText => Some(text),
        Kind::QuotedText => unescaped(&text),
        _ => None,
    }
}

fn unescaped(mut rest: &str) -> Option<String> {
    let mut text = String::with_capacity(rest.len());
    while let Some((before, escape)) = rest.split_once('\\') {
        let code = |digits: usize| {
            let hex = escape.get(1..=digits).filter(|hex| !hex.starts_with('+'))?;
            Some((char::from_u32(u32::from_str_radix(hex, 16).ok()?)?, 1 + digits))
        };
        let (character, length) = match escape.chars().next()? {
            'n' => ('\n', 1),
            'r' => ('\r', 1),
            't' => ('\t', 1),
            same @ ('"' | '\\') => (same, 1),
            'u' => code(4)?,
            'U' => code(8)?,
            _ => return None,
        };
        text.push_str(before);
        text.push(character);
        rest = &escape[length..];
    }
    Some(text + rest)
}
