//! The characters of a file that is text, with every line ended by a line feed.

use crate::document::MAX_DOCUMENT_BYTES;
use crate::document::lines::LineFeeds;
use anyhow::{Result, anyhow, ensure};
use encoding_rs::Encoding;
use regex::bytes::Regex;
use std::sync::LazyLock;

/// Browsers look at 1,024 bytes, and start again if they meet a declaration later.
const DECLARATION_SEARCH_BYTES: usize = 64 << 10;

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:<meta\s[^>]*charset|<\?xml\s[^>]*encoding)\s*=\s*["']?([\w:.-]+)"#).expect("it is valid")
});

/// Without a byte-order mark, and turned into UTF-8 if that announced UTF-16.
pub fn normalised(bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(crate::read_bytes(LineFeeds::new(crate::decoded(bytes)), MAX_DOCUMENT_BYTES)?)
}

pub fn plain(bytes: &[u8]) -> Result<String> {
    decode(&normalised(bytes)?, None)
}

/// HTML or XML, which may declare its encoding.
pub fn of_markup(bytes: &[u8]) -> Result<String> {
    let bytes = normalised(bytes)?;
    let declaration = DECLARATION.captures(&bytes[..bytes.len().min(DECLARATION_SEARCH_BYTES)]);
    decode(&bytes, declaration.and_then(|declaration| Encoding::for_label_no_replacement(&declaration[1])))
}

fn decode(bytes: &[u8], declared: Option<&'static Encoding>) -> Result<String> {
    ensure!(
        4 * memchr::memchr_iter(0, bytes).count() < bytes.len().max(1),
        "it is binary data, or else UTF-32, or UTF-16 without a byte-order mark; if it is text, save it as UTF-8"
    );
    Ok(crate::encoding::text_in(bytes, declared).map_err(|cause| anyhow!(cause))?.into_owned())
}
