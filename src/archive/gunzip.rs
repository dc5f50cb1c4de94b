//! Decompression for the tar reader.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use crate::problem::{Explain, Problem, Result};

const MAGIC: u8 = 0x1f;

/// Reads every gzip member and ignores padding after the last, as `gzip` does.
pub struct Gunzip<'a, R> {
    member: Option<GzDecoder<BufReader<R>>>,
    /// How many more bytes may be read. This bounds the tar reader, which holds a name of any
    /// length in memory.
    allowance: &'a Cell<u64>,
}

impl<'a, R: Read> Gunzip<'a, R> {
    pub fn new(compressed: R, allowance: &'a Cell<u64>) -> Result<Self> {
        let mut compressed = BufReader::with_capacity(64 << 10, compressed);
        match compressed.fill_buf().explain("cannot read the archive")?.first() {
            Some(&MAGIC) => Ok(Self { member: Some(GzDecoder::new(compressed)), allowance }),
            Some(_) => Err(Problem::new("the archive is not compressed with gzip")),
            None => Err(Problem::new("the archive is empty")),
        }
    }
}

impl<R: Read> Read for Gunzip<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.member.as_mut().filter(|_| !buffer.is_empty()) {
            let length = member.read(buffer)?;
            if length > 0 {
                let left = self.allowance.get().checked_sub(length as u64);
                self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too large"))?);
                return Ok(length);
            }
            let more = member.get_mut().fill_buf()?.first() == Some(&MAGIC);
            let ended = self.member.take().filter(|_| more);
            self.member = ended.map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
