//! Credentials inside URLs, which are masked even if nobody declared them.

use std::ops::Range;

const MAX_AUTHORITY_BYTES: usize = 4096;

/// A user name of this length is taken for a token, as in `https://TOKEN@host`.
const MIN_TOKEN_BYTES: usize = 32;

/// Reports the credentials in `text`, each with the position of its URL's `://`. Returns that
/// position for a URL that more text could still extend.
pub fn find(text: &[u8], mut found: impl FnMut(usize, Range<usize>)) -> Option<usize> {
    let mut unfinished = None;
    for separator in memchr::memmem::find_iter(text, b"://") {
        let start = separator + 3;
        let rest = &text[start..text.len().min(start + MAX_AUTHORITY_BYTES)];
        let length = rest.iter().position(|&byte| byte <= b' ' || b"/\"".contains(&byte));
        if length.is_none() && rest.len() < MAX_AUTHORITY_BYTES {
            unfinished.get_or_insert(separator);
        }
        let authority = &rest[..length.unwrap_or(rest.len())];
        let Some(at) = memchr::memrchr(b'@', authority) else { continue };
        let user = memchr::memchr(b':', &authority[..at]).unwrap_or(at);
        if user >= MIN_TOKEN_BYTES {
            found(separator, start..start + at);
        } else if user + 1 < at {
            found(separator, start + user + 1..start + at);
        }
    }
    let begun = [&b":/"[..], b":"].into_iter().find(|begun| text.ends_with(begun));
    unfinished.or(begun.map(|begun| text.len() - begun.len()))
}
