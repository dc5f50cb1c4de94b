//! Encryption at rest: AES-256-GCM, under a key of its own for each value.
//!
//! What is stored is a header (the format's number and a random salt), then segments, each with
//! its tag. The key is an HMAC of the header and of a label, which names the value's place. A
//! nonce counts the segments and marks the last, so none can be moved, swapped or cut off.

use std::io;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, stream};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::server::base::failure::Damaged;

const FORMAT: u8 = 1;
const HEADER_BYTES: usize = 25;
const TAG_BYTES: usize = 16;
/// The size of a full segment. A stream's last segment is always shorter, and may be empty.
const SEGMENT_BYTES: usize = 64 << 10;
const SEALED_SEGMENT_BYTES: usize = SEGMENT_BYTES + TAG_BYTES;

#[derive(Clone)]
pub struct Cipher(hmac::Key);

impl Cipher {
    pub fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    fn segments(&self, header: &[u8], label: &str) -> Segments {
        let key = hmac::sign(&self.0, &[header, label.as_bytes()].concat());
        let key = UnboundKey::new(&AES_256_GCM, key.as_ref()).expect("both have 256 bits");
        Segments { key: LessSafeKey::new(key), count: 0 }
    }

    /// Starts to encrypt a stream, which [`Self::open_stream`] reads.
    pub fn sealer(&self, label: &str) -> Sealer {
        let mut header: [u8; HEADER_BYTES] = rand::random();
        header[0] = FORMAT;
        let segments = self.segments(&header, label);
        Sealer { segments, plain: Vec::new(), sealed: header[..].into() }
    }

    /// Encrypts `plain` as one segment, however long it is. [`Self::open`] reads it.
    pub fn seal(&self, label: &str, plain: &[u8]) -> Vec<u8> {
        Sealer { plain: plain.to_vec(), ..self.sealer(label) }.finish().into()
    }

    pub fn open(&self, label: &str, sealed: &[u8]) -> Result<Vec<u8>, Damaged> {
        sealed
            .split_at_checked(HEADER_BYTES)
            .and_then(|(header, rest)| self.segments(header, label).open(rest.to_vec(), true))
            .ok_or_else(|| Damaged(label.to_owned()))
    }

    /// Decrypts a stream. It yields only authenticated bytes, and ends with an error at any damage.
    pub async fn open_stream<R: AsyncRead + Unpin>(
        &self,
        label: &str,
        mut sealed: R,
    ) -> io::Result<impl Stream<Item = io::Result<Bytes>> + use<R>> {
        let header = read_up_to(&mut sealed, HEADER_BYTES).await?;
        let start = Some((sealed, self.segments(&header, label), label.to_owned()));
        Ok(stream::try_unfold(start, |rest| async move {
            let Some((mut sealed, mut segments, label)) = rest else { return Ok(None) };
            let segment = read_up_to(&mut sealed, SEALED_SEGMENT_BYTES).await?;
            let is_last = segment.len() < SEALED_SEGMENT_BYTES;
            match segments.open(segment, is_last) {
                Some(plain) => {
                    Ok(Some((plain.into(), (!is_last).then_some((sealed, segments, label)))))
                }
                None => Err(io::Error::other(Damaged(label))),
            }
        }))
    }
}

async fn read_up_to(reader: impl AsyncRead + Unpin, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit);
    reader.take(limit as u64).read_to_end(&mut bytes).await.map(|_| bytes)
}

/// The length of the stream that is stored in `sealed_size` bytes.
pub fn plain_size(sealed_size: u64) -> u64 {
    let body = sealed_size.saturating_sub(HEADER_BYTES as u64);
    body.saturating_sub((body / SEALED_SEGMENT_BYTES as u64 + 1) * TAG_BYTES as u64)
}

struct Segments {
    key: LessSafeKey,
    count: u64,
}

impl Segments {
    fn next_nonce(&mut self, is_last: bool) -> Nonce {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.count.to_be_bytes());
        nonce[11] = is_last.into();
        self.count += 1;
        Nonce::assume_unique_for_key(nonce)
    }

    fn open(&mut self, mut segment: Vec<u8>, is_last: bool) -> Option<Vec<u8>> {
        let nonce = self.next_nonce(is_last);
        let length = self.key.open_in_place(nonce, Aad::empty(), &mut segment).ok()?.len();
        segment.truncate(length);
        Some(segment)
    }
}

pub struct Sealer {
    segments: Segments,
    plain: Vec<u8>,
    /// What is ready to be stored. The caller may take it away at any time.
    pub sealed: BytesMut,
}

impl Sealer {
    pub fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(SEGMENT_BYTES - self.plain.len()));
            self.plain.extend_from_slice(now);
            if self.plain.len() == SEGMENT_BYTES {
                self.end_segment(false);
            }
            bytes = later;
        }
    }

    /// Ends the stream, and returns the bytes that have not been taken yet.
    pub fn finish(mut self) -> Bytes {
        self.end_segment(true);
        self.sealed.freeze()
    }

    fn end_segment(&mut self, is_last: bool) {
        let nonce = self.segments.next_nonce(is_last);
        let tag =
            self.segments.key.seal_in_place_separate_tag(nonce, Aad::empty(), &mut self.plain);
        self.sealed.extend_from_slice(&self.plain);
        self.sealed.extend_from_slice(tag.expect("a segment is far below GCM's limit").as_ref());
        self.plain.clear();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;

    fn sealed(plain: &[u8]) -> Vec<u8> {
        let mut sealer = Cipher::new(b"key").sealer("place");
        plain.chunks(50_000).for_each(|chunk| sealer.push(chunk));
        sealer.finish().into()
    }

    async fn opened(key: &[u8], label: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let stream = Cipher::new(key).open_stream(label, sealed).await.unwrap();
        stream.map_ok(Vec::from).try_concat().await.ok()
    }

    #[tokio::test]
    async fn a_stream_of_any_length_comes_back_and_its_size_is_known_beforehand() {
        for length in [0, 1, SEGMENT_BYTES - 1, SEGMENT_BYTES, SEGMENT_BYTES + 1, 3 * SEGMENT_BYTES]
        {
            let plain: Vec<_> = (0..length).map(|index| (index % 251) as u8).collect();
            let sealed = sealed(&plain);
            assert_eq!(plain_size(sealed.len() as u64), length as u64);
            assert_eq!(opened(b"key", "place", &sealed).await, Some(plain));
        }
    }

    #[tokio::test]
    async fn nothing_opens_that_was_cut_extended_reordered_changed_or_moved() {
        let whole = sealed(&[7; 2 * SEGMENT_BYTES + 5]);
        let (header, body) = whole.split_at(HEADER_BYTES);
        let [a, b, c] = body.chunks(SEALED_SEGMENT_BYTES).collect::<Vec<_>>()[..] else { panic!() };
        let forgeries: [&[&[u8]]; 6] = [
            &[],
            &[header],
            &[header, a, b],
            &[header, a, c],
            &[header, b, a, c],
            &[header, a, b, c, b"x"],
        ];
        for parts in forgeries {
            assert_eq!(opened(b"key", "place", &parts.concat()).await, None);
        }
        for index in [0, 1, HEADER_BYTES, whole.len() - 1] {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            assert_eq!(opened(b"key", "place", &changed).await, None);
        }
        assert_eq!(opened(b"key", "elsewhere", &whole).await, None);
        assert_eq!(opened(b"other", "place", &whole).await, None);
    }
}
