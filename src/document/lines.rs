//! The lines of a file, as soon as they arrive.

use super::recode::Recoder;
use super::{InputFile, MAX_DOCUMENT_BYTES};
use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

pub type Stream = BufReader<Recoder<LineFeeds<Box<dyn Read + Send>>>>;

/// Text in UTF-8 with line feeds, however it was saved.
pub fn stream(source: impl Read + Send + 'static) -> Stream {
    let source: Box<dyn Read + Send> = Box::new(crate::decoded(source));
    BufReader::with_capacity(128 << 10, Recoder::new(LineFeeds::new(source)))
}

/// Ends every line with a line feed, be it saved with CRLF or CR.
pub struct LineFeeds<R> {
    source: R,
    after_return: bool,
}

impl<R> LineFeeds<R> {
    pub fn new(source: R) -> Self {
        Self { source, after_return: false }
    }
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        if length == 0 || (!self.after_return && memchr::memchr(b'\r', &buffer[..length]).is_none()) {
            return Ok(length);
        }
        let mut kept = 0;
        for at in 0..length {
            let byte = buffer[at];
            buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
            kept += usize::from(!(self.after_return && byte == b'\n'));
            self.after_return = byte == b'\r';
        }
        if kept == 0 { self.read(buffer) } else { Ok(kept) }
    }
}

impl InputFile {
    pub fn stream(&self) -> io::Result<Stream> {
        Ok(stream(self.open()?))
    }

    /// Runs of whole lines, as soon as they arrive, each with the number of its first line.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, Result<Vec<u8>, String>)> {
        blocks(&self.name, self.open().map(stream))
    }
}

pub(super) fn blocks(name: &str, stream: io::Result<Stream>) -> impl Iterator<Item = (usize, Result<Vec<u8>, String>)> {
    let (mut reader, mut next_line) = (Some(stream), 1);
    std::iter::from_fn(move || {
        let first_line = next_line;
        let block = reader.take()?.and_then(|mut open| {
            let block = read_block(&mut open)?;
            reader = Some(Ok(open));
            Ok(block)
        });
        let block = match block {
            Ok(Some(block)) if block.is_empty() => return None,
            Ok(Some(block)) => Ok(block),
            Ok(None) => Err(format!("the line is longer than the limit of {} MB", MAX_DOCUMENT_BYTES >> 20)),
            Err(error) => Err(format!("cannot read {name}: {error}")),
        };
        next_line += block.as_ref().map_or(1, |block| memchr::memchr_iter(b'\n', block).count());
        Some((first_line, block))
    })
}

/// `None` for a line that is too long, which is skipped.
fn read_block(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let available = reader.fill_buf()?;
    let mut block = available[..memchr::memrchr(b'\n', available).map_or(0, |end| end + 1)].to_vec();
    reader.consume(block.len());
    if block.is_empty()
        && reader.by_ref().take(MAX_DOCUMENT_BYTES + 1).read_until(b'\n', &mut block)? as u64 > MAX_DOCUMENT_BYTES
    {
        if !block.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        return Ok(None);
    }
    Ok(Some(block))
}

/// The lines of a block that are not blank, with their numbers.
pub fn lines(first_line: usize, block: &[u8]) -> impl Iterator<Item = (usize, Result<Cow<'_, str>, String>)> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', block).chain([block.len()]);
    let lines = ends.map(move |end| block[std::mem::replace(&mut start, end + 1)..end].trim_ascii());
    (first_line..).zip(lines).filter(|(_, line)| !line.is_empty()).map(|(number, line)| (number, crate::text_of(line)))
}
