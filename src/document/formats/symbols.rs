//! Text that a file does not hold as it is shown: the numbers of lists, and the characters of symbol fonts.

use std::borrow::Cow;

/// A number in the style of a sample, as HTML and OpenDocument name them: `1`, `01`, `a`, `A`, `i` or `I`.
pub fn numeral(number: i64, style: &str) -> String {
    let lower = match style {
        "a" | "A" if (1..=26 * 9).contains(&number) => {
            char::from(b'a' + ((number - 1) % 26) as u8).to_string().repeat((number as usize - 1) / 26 + 1)
        }
        "i" | "I" if (1..4000).contains(&number) => roman(number),
        "01" => format!("{number:02}"),
        _ => number.to_string(),
    };
    if matches!(style, "A" | "I") { lower.to_uppercase() } else { lower }
}

fn roman(mut number: i64) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut numeral = String::new();
    for (value, letters) in values.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')) {
        numeral += &letters.repeat((number / value) as usize);
        number %= value;
    }
    numeral
}

/// A font that draws something other than the letters that it is given.
#[derive(Clone, Copy, PartialEq)]
pub enum SymbolFont {
    Greek,
    Wingdings,
    OtherDingbats,
}

impl SymbolFont {
    pub fn named(name: &str) -> Option<Self> {
        match &*name.trim().trim_matches(['\'', '"']).to_ascii_lowercase() {
            "symbol" => Some(Self::Greek),
            "wingdings" => Some(Self::Wingdings),
            "wingdings 2" | "wingdings 3" | "webdings" => Some(Self::OtherDingbats),
            _ => None,
        }
    }

    pub fn character(self, code: u8) -> char {
        match (self, code) {
            (_, 0..=b' ') => code.into(),
            (Self::Greek, _) => pdf_encoding::SYMBOL.get(code).unwrap_or(' '),
            (Self::Wingdings, b'o'..=b'r' | 0xa8) | (Self::OtherDingbats, 0xa3) => '☐',
            (Self::Wingdings, b'x' | 0xfd) | (Self::OtherDingbats, b'Q' | b'S' | b'T') => '☒',
            (Self::Wingdings, 0xfe) | (Self::OtherDingbats, b'R') => '☑',
            (Self::Wingdings, 0xfc) | (Self::OtherDingbats, b'P') => '✓',
            (Self::Wingdings, 0xfb) | (Self::OtherDingbats, b'O') => '✗',
            (Self::Wingdings, b'J') => '☺',
            (Self::Wingdings, b'(' | b')') => '☎',
            (Self::Wingdings, 0xe0 | 0xe8) => '→',
            _ => '•',
        }
    }
}

/// What a text shows in a font.
pub fn shown(text: &str, font: Option<SymbolFont>) -> Cow<'_, str> {
    let Some(font) = font else { return text.into() };
    let glyph = |character: char| match character {
        // What Symbol's codes stand for, where a parser has looked them up already.
        '×' | '÷' | '¬' if font == SymbolFont::Greek => character,
        '\u{a0}' => character,
        '\0'..='\u{ff}' | '\u{f000}'..='\u{f0ff}' => font.character(character as u8),
        _ => character,
    };
    text.chars().map(glyph).collect()
}
