//! The characters of a PDF's strings and glyphs, as people type them.

use crate::document::layout::{Direction, reverse_runs};
use crate::evidence::normalise::with_single_spaces;
use hayro_interpret::hayro_syntax::object::{self, Dict, Object};
use icu_normalizer::ComposingNormalizerBorrowed as Normalizer;

/// Where PDFDocEncoding differs from Latin-1: from byte 0x80 on.
const PDF_DOC_ENCODING: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

/// A string outside a page's content, such as a field's value.
pub fn decode(bytes: &[u8]) -> String {
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(bytes) {
        return encoding.decode(bytes).0.into_owned();
    }
    let special = |byte: u8| PDF_DOC_ENCODING.chars().nth(byte.checked_sub(0x80)?.into());
    bytes.iter().map(|&byte| special(byte).unwrap_or(byte.into())).collect()
}

pub fn text_entry(dict: &Dict, key: &str) -> Option<String> {
    dict.get::<object::String>(key).map(|text| decode(text.as_bytes()))
}

pub fn text_of(object: &Object) -> Option<String> {
    match object {
        Object::String(text) => Some(decode(text.as_bytes())),
        Object::Stream(stream) => Some(decode(&stream.decoded_data().ok()?)),
        _ => None,
    }
}

/// A word, from the texts of its glyphs as they stand from left to right.
pub fn spell(glyphs: &[&str]) -> String {
    if glyphs.iter().flat_map(|glyph| glyph.bytes()).all(|byte| byte.is_ascii_graphic()) {
        return glyphs.concat();
    }
    let mut glyphs = glyphs.to_vec();
    if glyphs.iter().any(|glyph| Direction::of(glyph) == Some(Direction::RightToLeft)) {
        glyphs.reverse();
        // Figures and Latin letters within it still run from left to right.
        let direction = |glyph: &&str| match Direction::of(glyph) {
            _ if glyph.starts_with(char::is_numeric) => Some(Direction::LeftToRight),
            direction => direction,
        };
        reverse_runs(&mut glyphs, Direction::LeftToRight, direction);
    }
    let mut text = String::new();
    for character in glyphs.iter().flat_map(|glyph| glyph.chars()) {
        match character {
            // Ligatures, the joined forms of Arabic letters, and radicals that stand in for Chinese characters.
            '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefe}' | '\u{2f00}'..='\u{2fdf}' => {
                text += &Normalizer::new_nfkc().normalize(character.encode_utf8(&mut [0; 4]));
            }
            // A soft hyphen that is drawn is seen.
            '\u{ad}' => text.push('-'),
            '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}' => {}
            _ => text.push(character),
        }
    }
    with_single_spaces(&Normalizer::new_nfc().normalize(&text))
}
