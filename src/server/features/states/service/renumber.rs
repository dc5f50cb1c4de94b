//! Gives a state another serial.

use bytes::Bytes;

/// Replaces the top-level `serial` of a well-formed state as it streams by, and no other byte.
#[derive(Default)]
pub struct Renumber {
    /// The new serial, which is emptied once it is written.
    digits: String,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The beginning of the last string, which before a number is its key.
    last_string: Vec<u8>,
}

impl Renumber {
    const KEY: &[u8] = b"serial";

    pub fn to(serial: u64) -> Self {
        Self { digits: serial.to_string(), ..Self::default() }
    }

    pub fn pass(&mut self, chunk: &[u8]) -> Bytes {
        let mut out = Vec::with_capacity(chunk.len());
        for &byte in chunk {
            match (self.in_string, byte) {
                (true, b'"') if !self.escaped => self.in_string = false,
                (true, _) => {
                    self.escaped = byte == b'\\' && !self.escaped;
                    if self.last_string.len() <= Self::KEY.len() {
                        self.last_string.push(byte);
                    }
                }
                (_, b'"') => {
                    self.in_string = true;
                    self.last_string.clear();
                }
                (_, b'{' | b'[') => self.depth += 1,
                (_, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
                (_, b'0'..=b'9') if self.depth == 1 && self.last_string == Self::KEY => {
                    out.extend(std::mem::take(&mut self.digits).bytes());
                    continue;
                }
                _ => {}
            }
            out.push(byte);
        }
        out.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_top_level_serial_changes_wherever_the_chunks_end() {
        let state = |serial: u64| {
            let before = r#"{"a":"serial","b":"\\","c":"\"serial\":3{","d":[{"serial":4}]"#;
            format!("{before},\"serial\" :\r\n{serial},\"serials\":5}}")
        };
        for size in 1..state(98).len() {
            let mut renumber = Renumber::to(100);
            let old = state(98);
            let new = old.as_bytes().chunks(size).flat_map(|chunk| renumber.pass(chunk));
            assert_eq!(String::from_utf8(new.collect()).unwrap(), state(100));
        }
    }
}
