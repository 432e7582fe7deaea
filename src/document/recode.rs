//! Turns a stream of lines in an older encoding into UTF-8, as it arrives.

use crate::encoding::{is_damaged_utf8, legacy_encoding};
use encoding_rs::Encoding;
use std::io::{self, Cursor, Read};

/// The guess is not revised once it rests on this much text.
const SAMPLE_BYTES: usize = 64 << 10;
/// How much of a line is held back until its end arrives.
const MAX_PENDING_BYTES: usize = 1 << 20;

/// One cell is too short to tell an encoding by, so it is told from all the lines so far that are not UTF-8. Lines
/// that are UTF-8, or that cannot be decoded, pass as they are.
pub struct Recoder<R> {
    source: R,
    /// The start of a line that has not ended.
    pending: Vec<u8>,
    ready: Cursor<Vec<u8>>,
    sample: Vec<u8>,
    encoding: Option<&'static Encoding>,
}

impl<R> Recoder<R> {
    pub fn new(source: R) -> Self {
        Self { source, pending: Vec::new(), ready: Cursor::default(), sample: Vec::new(), encoding: None }
    }

    fn recode(&mut self, block: &[u8]) -> Vec<u8> {
        if is_utf8(block) {
            return block.to_vec();
        }
        let lines = || block.split_inclusive(|&byte| byte == b'\n');
        if self.sample.len() < SAMPLE_BYTES {
            self.sample.extend(lines().filter(|line| !is_utf8(line)).flatten());
            self.encoding = legacy_encoding(&self.sample).ok();
        }
        let mut text = Vec::with_capacity(2 * block.len());
        for line in lines() {
            let is_legacy = |encoding: &&'static Encoding| {
                !(is_utf8(line) || (encoding.is_single_byte() && is_damaged_utf8(line, encoding)))
            };
            let encoding = self.encoding.filter(is_legacy);
            let decoded =
                encoding.and_then(|encoding| encoding.decode_without_bom_handling_and_without_replacement(line));
            text.extend(decoded.as_deref().map_or(line, str::as_bytes));
        }
        text
    }
}

fn is_utf8(bytes: &[u8]) -> bool {
    Encoding::utf8_valid_up_to(bytes) == bytes.len()
}

impl<R: Read> Read for Recoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let length @ 1.. = self.ready.read(buffer)? {
                return Ok(length);
            }
            let length = self.source.read(buffer)?;
            let chunk = &buffer[..length];
            if self.pending.is_empty() && is_utf8(chunk) {
                return Ok(length);
            }
            let end = match memchr::memrchr(b'\n', chunk) {
                // In no encoding is a byte below `0` part of a longer character.
                None if self.pending.len() > MAX_PENDING_BYTES => {
                    chunk.iter().rposition(|&byte| byte < b'0').map_or(length, |last| last + 1)
                }
                None if length > 0 => {
                    self.pending.extend(chunk);
                    continue;
                }
                last => last.map_or(0, |last| last + 1),
            };
            let mut block = std::mem::take(&mut self.pending);
            // With nothing held back, the chunks that follow need no copy.
            let end = if chunk[end..].is_ascii() { length } else { end };
            block.extend(&chunk[..end]);
            self.pending.extend(&chunk[end..]);
            self.ready = Cursor::new(self.recode(&block));
        }
    }
}
