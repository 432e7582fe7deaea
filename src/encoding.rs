//! From bytes to text.

use std::borrow::Cow;
use std::io::{self, Read};

/// Drops a byte-order mark, and turns the UTF-16 that it may announce into UTF-8.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Decodes UTF-8 or Windows-1252.
pub fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    // Any bytes are valid Windows-1252, but Western text has neither UTF-8's sequences nor whole words beyond ASCII.
    let is_garbled = || {
        let is_letter = |byte: &u8| *byte >= 0xc0;
        bytes.utf8_chunks().any(|chunk| chunk.valid().contains(|c| matches!(c, '\u{80}'..='\u{6ff}' | '\u{800}'..)))
            || bytes.windows(4).any(|four| four.iter().all(is_letter) && four[0] != four[1])
    };
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text.into()),
        Err(_) if bytes.iter().any(|byte| matches!(byte, 0..=8 | 14..=25)) => Err("it is binary data, not text".into()),
        Err(error) if is_garbled() => Err(format!(
            "it is damaged at byte {}, or in neither UTF-8 nor Windows-1252; save it as UTF-8",
            error.valid_up_to()
        )),
        Err(_) => Ok(encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0),
    }
}

/// Reads all the bytes, unless there are more than `max_bytes`.
pub fn read_bytes(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::other(format!("it is larger than the limit of {} MB", max_bytes >> 20)));
    }
    Ok(bytes)
}

/// Reads a whole text, unless it is longer than `max_bytes`.
pub fn read_text(bytes: impl Read, max_bytes: u64) -> io::Result<String> {
    Ok(text_of(&read_bytes(decoded(bytes), max_bytes)?).map_err(io::Error::other)?.into_owned())
}
