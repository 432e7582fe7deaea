//! From bytes to text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, WINDOWS_1252};
use std::borrow::Cow;
use std::io::{self, Read};

/// With fewer bytes beyond ASCII, the detector takes one script for another.
const MIN_EVIDENCE_BYTES: usize = 8;

/// Drops a byte-order mark, and turns the UTF-16 that it may announce into UTF-8.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Decodes UTF-8, or else the encoding that the bytes are likeliest to be in.
pub fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    text_in(bytes, None)
}

/// The same for a text that may declare its encoding. UTF-8 comes first, since editors leave a declaration as it was.
pub(crate) fn text_in<'a>(bytes: &'a [u8], declared: Option<&'static Encoding>) -> Result<Cow<'a, str>, String> {
    let declared = declared.filter(|&declared| declared == ISO_2022_JP || declared.output_encoding() != UTF_8);
    let encoding = match (str::from_utf8(bytes), declared) {
        (Ok(text), _) if declared != Some(ISO_2022_JP) || !text.is_ascii() => return Ok(text.into()),
        (_, Some(declared)) => declared,
        _ => legacy_encoding(bytes)?,
    };
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.ok_or_else(|| format!("it is damaged, or is not in {}; save it as UTF-8", encoding.name()))
}

/// The encoding of bytes that are not UTF-8, unless they are no text, or UTF-8 that is damaged.
pub(crate) fn legacy_encoding(bytes: &[u8]) -> Result<&'static Encoding, String> {
    if bytes.iter().any(|byte| matches!(byte, 0..=8 | 14..=25)) {
        return Err("it is binary data, not text".into());
    }
    let letters = without_western_symbols(bytes);
    let encoding = if is_western(&letters) {
        WINDOWS_1252
    } else {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&letters, true);
        detector.guess(None, Utf8Detection::Deny)
    };
    if is_damaged_utf8(bytes, encoding) {
        let at = Encoding::utf8_valid_up_to(bytes);
        return Err(format!("it is damaged at byte {at}, or mixes UTF-8 with another encoding; save it as UTF-8"));
    }
    let is_latin = encoding.decode(bytes).0.chars().all(|c| c < '\u{250}' || !c.is_alphabetic());
    if !is_latin
        && encoding != WINDOWS_1252
        && bytes.iter().filter(|byte| !byte.is_ascii()).count() < MIN_EVIDENCE_BYTES
    {
        return Err("it is not UTF-8, and has too few letters to tell its encoding by; save it as UTF-8".into());
    }
    Ok(encoding)
}

/// Blanks out the signs of Windows-1252 where they stand as signs do. The detector counts only letters as evidence,
/// so it would take `£120` for the Polish `Ł120`.
fn without_western_symbols(bytes: &[u8]) -> Vec<u8> {
    // The blank that does not break, quotation marks, dashes, and signs that touch a word, such as `®`, `°` and `µ`.
    const ANYWHERE: &[u8] =
        b"\x80\x82\x84\x85\x91\x92\x93\x94\x95\x96\x97\x99\xa0\xa7\xa9\xaa\xab\xad\xae\xb0\xb2\xb4\xb5\xb7\xba\xbb\xd7";
    const OPENING: &[u8] = b"\xa1\xbf";
    let (mut letters, mut start) = (bytes.to_vec(), 0);
    for run in bytes.chunk_by(|a, b| a.is_ascii() == b.is_ascii()) {
        let end = start + run.len();
        let after_letter = start > 0 && bytes[start - 1].is_ascii_alphabetic();
        let before_letter = bytes.get(end).is_some_and(u8::is_ascii_alphabetic);
        let is_sign = |byte: &u8| {
            ANYWHERE.contains(byte)
                || (!after_letter && (OPENING.contains(byte) || (!before_letter && (0xa0..0xc0).contains(byte))))
        };
        // Only a whole run, since a part may be half of a character of another script.
        if run.iter().all(is_sign) {
            letters[start..end].fill(b' ');
        }
        start = end;
    }
    letters
}

/// Whether the bytes, as Windows-1252, keep to the accents of one language. A few of those are no evidence of another.
fn is_western(letters: &[u8]) -> bool {
    const ALPHABETS: [&str; 7] = ["àâçéèêëîïôœùûü", "äöüßé", "áéíñóúü", "áàâãçéêíóôõú", "àèéìòù", "åäöæøé", "áéèëïóöü"];
    let text = WINDOWS_1252.decode_without_bom_handling(letters).0.to_lowercase();
    // Other scripts fill whole words with bytes beyond ASCII.
    !letters.windows(3).any(|three| three.iter().all(|&byte| byte >= 0xc0))
        && ALPHABETS
            .iter()
            .any(|alphabet| text.chars().all(|c| c.is_ascii() || alphabet.contains(c) || "\u{a0}«»‘’“”„…".contains(c)))
}

/// The detector has a guess for any bytes, and would garble every sound character of UTF-8 for one that is not.
pub(crate) fn is_damaged_utf8(bytes: &[u8], guess: &'static Encoding) -> bool {
    let (mut sound, mut broken) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        // Left out are the scripts that a capital or `ß` before a quotation mark would pass for.
        sound += chunk
            .valid()
            .chars()
            .filter(|c| matches!(c, '\u{80}'..='\u{17f}' | '\u{370}'..='\u{6ff}' | '\u{800}'..))
            .count();
        broken += usize::from(!chunk.invalid().is_empty());
    }
    // Any text makes some sequences of UTF-8 by chance, but Western text not those of its own accents and signs.
    let has_western_sequence = || {
        bytes
            .utf8_chunks()
            .any(|chunk| chunk.valid().contains(|c| matches!(c, '\u{80}'..='\u{17f}' | '\u{2000}'..='\u{21ff}')))
    };
    sound >= broken || (guess == WINDOWS_1252 && has_western_sequence())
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
