//! Masked bytes that wait to be shipped: a little in memory, the rest in a file.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::protocol::MAX_LOG_CHUNK_BYTES;

const MAX_TAIL_BYTES: u64 = 1 << 20;
const MAX_MARK_BYTES: u64 = 200;

/// The kept tail starts at a line break, if there is one within this many bytes.
const LINE_SEARCH_BYTES: usize = 4096;

/// A log's unsent bytes. The head of a log is sent as it is written. Once the head is at its limit,
/// or the disk is full, only the newest bytes are kept, and they are sent when the log ends.
pub struct Spool {
    /// The oldest unsent bytes. While the sink keeps up, the disk is not touched.
    front: VecDeque<u8>,
    file: File,
    file_read: u64,
    file_written: u64,
    limit: u64,
    head_bytes: u64,
    tail: Option<Tail>,
}

struct Tail {
    newest: VecDeque<u8>,
    room: usize,
    total_bytes: u64,
    reason: String,
}

impl Spool {
    pub fn new(file: File, limit: u64) -> Self {
        let front = VecDeque::new();
        Self { front, file, file_read: 0, file_written: 0, limit, head_bytes: 0, tail: None }
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        if self.tail.is_none() {
            let tail_room = (self.limit / 2).min(MAX_TAIL_BYTES);
            let head_room = self.limit - tail_room - self.head_bytes;
            let (head, rest) = bytes.split_at(head_room.min(bytes.len() as u64) as usize);
            let reason = match self.store(head) {
                Ok(()) if rest.is_empty() => return,
                Ok(()) => {
                    bytes = rest;
                    format!("a log holds at most {} bytes", self.limit)
                }
                Err(error) => format!("the agent's disk took no more ({})", error.kind()),
            };
            let room = tail_room as usize;
            self.tail = Some(Tail { newest: VecDeque::new(), room, total_bytes: 0, reason });
        }
        if let Some(tail) = &mut self.tail {
            tail.total_bytes += bytes.len() as u64;
            tail.newest.extend(bytes);
            tail.newest.drain(..tail.newest.len().saturating_sub(tail.room));
        }
    }

    fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.file_written == 0 && self.front.len() + bytes.len() <= MAX_LOG_CHUNK_BYTES {
            self.front.extend(bytes);
        } else {
            self.file.write_all_at(bytes, self.file_written)?;
            self.file_written += bytes.len() as u64;
        }
        self.head_bytes += bytes.len() as u64;
        Ok(())
    }

    /// The next chunk, which is empty if none is ready. `ended` lets the tail follow the head.
    pub fn take(&mut self, ended: bool) -> io::Result<Vec<u8>> {
        if self.front.is_empty() && self.file_written > 0 {
            return self.take_from_file();
        }
        if ended && let Some(tail) = self.tail.take_if(|_| self.front.is_empty()) {
            self.front = tail.marked().into();
        }
        let rest = self.front.split_off(self.front.len().min(MAX_LOG_CHUNK_BYTES));
        Ok(std::mem::replace(&mut self.front, rest).into())
    }

    fn take_from_file(&mut self) -> io::Result<Vec<u8>> {
        let length = (self.file_written - self.file_read).min(MAX_LOG_CHUNK_BYTES as u64);
        let mut chunk = vec![0; length as usize];
        self.file.read_exact_at(&mut chunk, self.file_read)?;
        self.file_read += length;
        if self.file_read == self.file_written {
            (self.file_read, self.file_written) = (0, 0);
            self.file.set_len(0)?;
        }
        Ok(chunk)
    }
}

impl Tail {
    fn marked(self) -> Vec<u8> {
        let newest = Vec::from(self.newest);
        if newest.len() as u64 == self.total_bytes {
            return newest;
        }
        let kept = newest.get(MAX_MARK_BYTES as usize..).unwrap_or_default();
        let searched = &kept[..LINE_SEARCH_BYTES.min(kept.len() / 2)];
        let start = match memchr::memchr(b'\n', searched) {
            Some(newline) => newline + 1,
            None => kept.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count(),
        };
        let cut = self.total_bytes - (kept.len() - start) as u64;
        let mark = format!("\n[... {cut} bytes cut here: {} ...]\n", self.reason);
        let mut marked = [mark.as_bytes(), &kept[start..]].concat();
        marked.truncate(self.room);
        marked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_costs_the_middle_of_the_log_and_says_so() {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let mut spool = Spool::new(full, u64::MAX);
        spool.push(b"first\n");
        (0..1000).for_each(|_| spool.push(&[b'x'; 8192]));
        spool.push(b"\nlast\n");
        let chunks =
            std::iter::from_fn(|| Some(spool.take(true).unwrap()).filter(|c| !c.is_empty()));
        let log = String::from_utf8(chunks.collect::<Vec<_>>().concat()).unwrap();
        assert!(log.starts_with("first\n") && log.ends_with("\nlast\n"));
        assert!(log.contains("bytes cut here: the agent's disk took no more"));
    }
}
