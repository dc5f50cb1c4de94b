//! What every TLS client needs: PEM files, and the cause of a failed handshake.

use std::error::Error;
use std::io;
use std::path::Path;

use rustls::pki_types::pem::PemObject;

use crate::problem::{Problem, Result};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Reads the certificates or keys in a PEM file, and fails if it has none. `noun` names one of them.
pub(crate) fn read_pem<T: PemObject>(file: &Path, noun: &str) -> Result<Vec<T>> {
    let pem = fs_err::read(file)?;
    let items: Vec<T> = T::pem_slice_iter(pem.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&pem))
        .collect::<Result<_, _>>()
        // The parser's own error may quote a key.
        .map_err(|_| Problem::new(format!("`{}` is not a valid PEM file", file.display())))?;
    if items.is_empty() {
        return Err(Problem::new(format!("`{}` holds no {noun}", file.display())));
    }
    Ok(items)
}

/// The TLS error among the causes of `error`, if there is one.
pub(crate) fn tls_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    let cause_of = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        // An `io::Error` skips the error that it wraps when asked for its source.
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), cause_of).find_map(|cause| cause.downcast_ref())
}
